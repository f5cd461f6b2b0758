"""Saves reading a tool call twice: on its own span, and again in the next model call's input."""

import marshal
from typing import Any, Final, TypeAlias
from weakref import ref

from steadyspan.dialects.outcome import Classifier
from steadyspan.dialects.payload import Payload, Payloads, Unwrapped
from steadyspan.dialects.step import GENERIC_ERROR, NO_OUTPUT, Step
from steadyspan.dialects.table import Table
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.kernels.text import Digest

MAX_CALLS: Final = 512  # Each takes about 1 KB, and at most 5.

_OUTCOME_FLAGS: Final = GENERIC_ERROR | NO_OUTPUT

# Who classified a call, and its step's arguments, result, outcome, cause, fingerprint and flags.
_Reading: TypeAlias = tuple[ref[Classifier], Digest | None, Digest, int, str | None, int, int]

# One for all dialects, as two instrumentors may record a call and its turn. A race only costs a reading.
_readings: Final[dict[int, _Reading]] = {}


class RecentCalls:
    """What was made of the latest tool spans, by a hash of all that it depended on. It holds no text.

    A call is forgotten once an input has shown it.
    """

    def __init__(self, table: Table, payloads: type[Payloads]) -> None:
        self._rules = hash((table.noise, table.placeholders))  # All that applies after unwrapping.
        self._is_used = payloads is Payloads  # A subclass may put the texts in place of digests.

    def add(self, call: Step, classifier: Classifier, arguments: Any, result: Payload) -> None:
        """Keep a call whose outcome was decided by its name, its arguments and its result alone."""
        # Where inputs show no calls, nothing makes room, and so no more time is spent on keys.
        if call.result is None or len(_readings) >= MAX_CALLS or not self._is_used:
            return
        _, failed, is_cut, value = result
        answer = True, failed, is_cut, value
        if key := _key(self._rules, call.tool, call.arguments is not None, arguments, answer):
            _readings[key] = (
                ref(classifier), call.arguments, call.result,
                call.outcome, call.cause, call.fingerprint, call.flags & _OUTCOME_FLAGS,
            )  # fmt: skip

    def complete(self, call: Step, classifier: Classifier, arguments: Unwrapped, result: Unwrapped) -> bool:
        """Give a named call its digests and its outcome, if they are known."""
        if not (_readings and self._is_used):
            return False
        known = _readings.pop(_key(self._rules, call.tool, arguments[0], arguments[3], result), None)
        if known and known[0]() is classifier:
            _, call.arguments, call.result, call.outcome, call.cause, call.fingerprint, flags = known
            call.flags |= flags
            return True
        if len(_readings) >= MAX_CALLS:
            _readings.clear()
        return False


def _key(*parts: Any) -> int:
    """Unlike JSON, `marshal` is a plain copy that keeps types apart. 0 if a part is not plain data."""
    try:
        return hash(marshal.dumps(parts, 2))  # Later versions also record which objects are shared.
    except ValueError as error:
        raise_if_interrupt(error)
        return 0
