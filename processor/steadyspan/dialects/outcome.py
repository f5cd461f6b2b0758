"""Decides what happened to a call. docs/outcomes.md gives the order of the evidence."""

import re
from copy import copy
from functools import cache, lru_cache
from typing import Any, Final, Self

from steadyspan.dialects.commands import Command
from steadyspan.dialects.failure import Explainer, Failure, Rules, compiled
from steadyspan.dialects.fingerprint import fingerprint
from steadyspan.dialects.outcome_table import OutcomeTable, Rule, expressions, load_outcomes
from steadyspan.dialects.payload import Payload
from steadyspan.dialects.results import HEAD, Envelopes, ends, inside_block
from steadyspan.dialects.step import FAILED, GENERIC_ERROR, OK, PENDING, UNKNOWN, Step

_OUTCOMES: Final = {"ok": OK, "failed": FAILED, "pending": PENDING}
_ORDINARY, _COMMAND, _READING, _WAITING = range(4)  # Kinds of tool.
_SHORT: Final = 300  # A result of this length is the tool's own word, rather than something that it fetched.
_FIRST_CLAUSE: Final = 100
_SCANNED_HEAD, _SCANNED_TAIL = 1000, 1200
_FOUND_NOTHING: Final = (1, 123)  # From grep and its like, and from xargs running them.
_BROKEN_PIPE: Final = 141
_CLAUSE_END = re.compile(r"[.!?;] |[\n。]")


class Classifier:
    """Sets a step's outcome, cause and fingerprint. It remembers no call, so threads can share it."""

    def __init__(self, table: OutcomeTable) -> None:
        self._envelopes, self._explainer = Envelopes(table), Explainer(table)
        self._complaints = Rules(table.complaints)
        self._may_open = compiled(expressions(table.openings)).match
        phrases = [phrase.lower() for rule in table.causes for phrase in rule.phrases]
        self._phrase = compiled([re.escape(phrase) for phrase in phrases]).search
        self._phrase_starts = frozenset(phrase.partition(" ")[0] for phrase in phrases)
        self._reading_programs = frozenset(table.reading_programs + table.searching_programs)
        self._searching_programs = frozenset(table.searching_programs)
        kinds = {_WAITING: table.waiting_tools, _COMMAND: table.command_tools, _READING: table.reading_tools}
        self._kinds = {kind: compiled(expressions(patterns)) for kind, patterns in kinds.items()}
        self._kind = lru_cache(1024)(self._kind_of)
        self._messages: dict[int, str] | None = None

    def keeping(self, messages: dict[int, str]) -> Self:
        """A copy that also puts each failure's masked message in `messages`, under its fingerprint."""
        twin = copy(self)
        twin._messages = messages
        return twin

    def tool_call(
        self, step: Step, arguments: Any, result: Payload, error: str | None, hint: str, code: int | None
    ) -> None:
        """`error` is None unless the span says that it failed. `hint` is its error type, `code` its exit code."""
        text, is_flagged, _, value = result
        tool, stated = step.tool or "", FAILED if is_flagged else UNKNOWN
        kind = self._kind(tool)
        if text is None and error is None and code is None and not is_flagged:
            return
        if type(value) is dict and text and "text" in value:
            value, text = inside_block(value, text)
        if type(value) is dict and text:
            if not self._envelopes.keys.isdisjoint(value):
                said, own_code = self._envelopes.fields(value, len(text))
                stated = UNKNOWN if own_code is not None else stated or said
                code = own_code if code is None else code
                if stated == FAILED and not hint:
                    hint = self._envelopes.status(value)
            if stated != FAILED and code is None and error is None:
                text = self._envelopes.lone_message(value)
            else:
                text = self._envelopes.message(value) or ("" if code is not None else text)
        output = (error if code is None else text) or text or error or ""
        if output and kind != _READING:
            output, own_code = self._envelopes.strip(output)
            if own_code is None and error and text:
                output, own_code = self._exit_in(text, output)
            code = own_code if code is None else code
        is_command = kind == _COMMAND or code is not None

        opening = self._opening(tool, output, kind) if self._may_open(output, 0, HEAD) else None
        if opening and opening.outcome != "failed" and not (code and opening.outcome == "ok"):
            outcome = _OUTCOMES[opening.outcome]
        elif stated:
            outcome = stated
        elif code:
            outcome = self._after_exit(tool, code, output, Command(arguments), opening)
        elif code is None and error is not None:
            outcome = FAILED
        else:
            outcome = self._by_text(tool, output, arguments, kind, code, opening)
        step.outcome = outcome
        if outcome == FAILED:
            hint = f"exit code {code}" if code else hint
            failure = self._explainer.explain(tool, output, arguments, is_command, hint)
            if kind == _WAITING and failure.cause == "timeout":
                step.outcome = PENDING
            else:
                self._fail(step, failure)

    def model_call(self, step: Step, error: str, hint: str) -> None:
        """For a model call that failed."""
        self._fail(step, self._explainer.explain("", error, None, False, hint))

    def complaint(self, text: str) -> tuple[str, int] | None:
        """The cause and the fingerprint, if a user message reads as a validator's or a harness's error."""
        start = text[:_SHORT].lstrip()
        if (rule := next(self._complaints.at_start("", start), None)) is None:
            return None
        output, code = self._envelopes.strip(text.lstrip())
        failure = self._explainer.explain("", output, None, code is not None)
        return rule.cause or failure.cause, fingerprint(None, failure.message)

    def _fail(self, step: Step, failure: Failure) -> None:
        step.outcome, step.cause = FAILED, failure.cause
        step.fingerprint = fingerprint(step.tool, failure.message)
        if failure.is_generic:
            step.flags |= GENERIC_ERROR
        if self._messages is not None:
            self._messages[step.fingerprint] = failure.message

    def _kind_of(self, tool: str) -> int:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", tool).lower()
        return next((kind for kind, pattern in self._kinds.items() if pattern.search(words)), _ORDINARY)

    def _exit_in(self, result: str, error: str) -> tuple[str, int | None]:
        """The result's output if it has an exit code, which outranks the span's error."""
        output, code = self._envelopes.strip(result)
        return error if code is None else output, code

    def _opening(self, tool: str, output: str, kind: int) -> Rule | None:
        is_fetched = kind == _READING and len(output) > _SHORT
        rules = self._explainer.openings.at_start(tool, output[:HEAD])
        return next((rule for rule in rules if rule.certain or not is_fetched), None)

    def _after_exit(self, tool: str, code: int, output: str, command: Command, opening: Rule | None) -> int:
        """A command failed unless its exit code only says that it found nothing, or is still waiting."""
        lines = [rule for rule, _ in self._explainer.lines.anywhere(tool, ends(output))]
        if lines and lines[0].outcome == "pending":
            return PENDING
        only_reads = command.only_runs(self._reading_programs)
        if opening or any(rule.certain or rule.within or not only_reads for rule in lines):
            return FAILED
        last = command.pipelines[-1] if command.pipelines else []
        is_search = not self._searching_programs.isdisjoint(last) and (only_reads or not output.strip())
        is_cut_pipe = len(last) > 1 and only_reads and bool(output.strip())
        return (
            OK if code == _BROKEN_PIPE or (code in _FOUND_NOTHING and (is_search or is_cut_pipe)) else FAILED
        )

    def _by_text(
        self, tool: str, output: str, arguments: Any, kind: int, code: int | None, opening: Rule | None
    ) -> int:
        """With no exit code, or 0. Exit code 0 is believed unless the command can hide a failure."""
        if opening and (code is None or opening.certain):
            return FAILED
        if code is None and len(output) <= _SHORT and kind != _COMMAND and self._states_failure(output):
            return FAILED
        is_command = kind in (_COMMAND, _WAITING) or code is not None
        if not is_command and (kind == _READING or '  File "' not in output[-_SCANNED_TAIL:]):
            return OK
        text = ends(output, _SCANNED_HEAD, _SCANNED_TAIL)
        for rule, found in self._explainer.lines.anywhere(tool, text):
            if rule.outcome != "failed":
                return _OUTCOMES[rule.outcome]
            if rule.within is not None and text.count("\n", found[-1].end()) > rule.within:
                continue
            command = Command(arguments)
            if not command.only_runs(self._reading_programs) and (
                code is None or rule.certain or command.hides_exit_code
            ):
                return FAILED
        return OK

    def _states_failure(self, output: str) -> bool:
        """Whether a short result's first sentence is a phrase such as "permission denied"."""
        lower = output[:_FIRST_CLAUSE].lower()
        if lower.startswith(("{", "[")) or (
            lower.isascii() and self._phrase_starts.isdisjoint(lower.split())
        ):
            return False
        return bool(self._phrase(_CLAUSE_END.split(lower, 1)[0]))


def classifier(paths: tuple[str, ...] = ()) -> Classifier:
    """One with the shipped tables and the user's."""
    return Classifier(load_outcomes(paths)) if paths else _standard()


@cache
def _standard() -> Classifier:
    return Classifier(load_outcomes(()))
