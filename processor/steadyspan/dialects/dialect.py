"""Reads a span by one table."""

import re
from typing import Any, Final

from steadyspan.dialects.content import Content, id_hash
from steadyspan.dialects.names import MAX_NAME, short_name
from steadyspan.dialects.outcome import Classifier
from steadyspan.dialects.payload import SEQUENCES, Payload, Payloads, any_of, parse
from steadyspan.dialects.plan import Getter, Plan, getter, last_event
from steadyspan.dialects.results import exit_code
from steadyspan.dialects.role import Role, Roles
from steadyspan.dialects.step import (
    COMPACTED,
    CONTROL_FLOW,
    CUT,
    LENGTH_LIMIT,
    MODEL,
    OTHER,
    TOKENS_LOST,
    TOOL,
    Step,
)
from steadyspan.dialects.table import Table
from steadyspan.inputs.raw import RawSpan
from steadyspan.interrupts import raise_if_interrupt

MAX_TOKENS: Final = 100_000_000

_FAILED: Final = ("error", "ERROR", "failure")
_NO_PAYLOAD: Final[Payload] = None, False, False, None
_LEADING_WORD = re.compile(r"[\w.]*")


class Dialect:
    """A table, compiled. It holds no state, so threads can share it."""

    def __init__(self, table: Table, payloads: type[Payloads]) -> None:
        self.table = table
        self._content = Content(table, payloads)
        self.roles = Roles(table, self._content)
        self._is_request_id = any_of(table.request_ids or (".+",)).fullmatch

    def read(self, span: RawSpan, role: Role, classifier: Classifier) -> Step:
        """Everything that the span shows. The usual values are tested in line, as a call costs more."""
        plan = role.plan
        step: Step = role.step.__copy__()  # type: ignore[attr-defined]
        get: Getter = span.attributes.get if plan.plain else getter(span.attributes, span.events)
        for field, place in role.ids:
            name = get(place)
            is_plain = type(name) is str and 0 < len(name) <= MAX_NAME and name.isascii()
            setattr(step, field, name if is_plain else short_name(name))
        if step.kind == TOOL:
            self._call(step, span, plan, role, get, classifier)
            return step
        if step.kind != OTHER:
            for field, place in plan.counts:
                count = get(place)
                setattr(
                    step,
                    field,
                    count if type(count) is int and 0 <= count <= MAX_TOKENS else token_count(count),
                )
            if step.cache_read_tokens or step.cache_write_tokens:
                total = token_count(get(plan.places["total_tokens"])) if "total_tokens" in plan.places else 0
                count_cache(step, total, self.table.input_excludes_cache)
        if step.kind == MODEL and (plan.tells_of_turn or span.dropped_attributes):
            self._turn(step, span, plan, get, classifier)
        if span.error is not None or span.events or plan.tells_of_failure:
            failure = self._failure(step, span, span.error, plan, get, _NO_PAYLOAD)
            if failure and step.kind == MODEL:
                classifier.model_call(step, *failure)
        return step

    def _turn(self, step: Step, span: RawSpan, plan: Plan, get: Getter, classifier: Classifier) -> None:
        at, reasons = plan.places, None
        if "compacted" in at and get(at["compacted"]) in (True, "true"):
            step.flags |= COMPACTED
        if "request" in at and (request := short_name(get(at["request"]))) and self._is_request_id(request):
            step.request = id_hash(f"{request} {span.process}" if span.process else request)
        if plan.inputs or plan.outputs or "instructions" in at:
            reasons = self._content.turn(step, plan, get, span.attributes, span.events, classifier)
        if reasons := ("finish_reason" in at and get(at["finish_reason"])) or reasons:
            step.flags |= self._finish_flags(reasons)
        if span.dropped_attributes and span.error is None and not (step.input_tokens and step.output_tokens):
            step.flags |= TOKENS_LOST

    def _call(
        self, step: Step, span: RawSpan, plan: Plan, role: Role, get: Getter, classifier: Classifier
    ) -> None:
        at, asked, result, failure = plan.places, None, _NO_PAYLOAD, None
        if "arguments" in at or "result" in at or role.called != step.tool:
            arguments = get(at["arguments"]) if "arguments" in at else None
            answer = get(at["result"]) if "result" in at else None
            asked, result = self._content.exchange(step, role.called, arguments, answer)
        error = span.error if role.error is None else span.error or role.error
        if error is not None or span.events or plan.tells_of_failure or result[1]:
            failure = self._failure(step, span, error, plan, get, result)
            if step.flags & CONTROL_FLOW:
                return
        code = exit_code(get(at["exit_code"])) if "exit_code" in at else None
        if failure or code is not None or result is not _NO_PAYLOAD:
            told, hint = failure or (None, "")
            classifier.tool_call(step, asked, result, told, hint, code)
            if told is None and code is None and role.called == step.tool:
                self._content.recent.add(step, classifier, asked, result)
        if role.error is not None:
            step.kind = OTHER

    def _failure(
        self, step: Step, span: RawSpan, error: str | None, plan: Plan, get: Getter, result: Payload
    ) -> tuple[str, str] | None:
        """Note what went wrong. If the span itself says that it failed, gives its message and error type."""
        at, first_told = plan.places, self._content.first_told
        if "cut" in at and get(at["cut"]):
            step.flags |= CUT
        error_type = get(at["error_type"]) if "error_type" in at else None
        is_marked = error is not None or error_type or ("status" in at and get(at["status"]) in _FAILED)
        exception = last_event(span.events, "exception")
        if not (is_marked or result[1] or exception):
            return None
        if self._is_control_flow(error_type, exception.get("exception.type"), error):
            step.flags |= CONTROL_FLOW
            return None
        if not (is_marked or result[1]):
            return None
        error = ("error_message" in at and first_told(get(at["error_message"]))) or error
        # A status message can run on into a stack trace, which is alike for unlike errors.
        message = (error or "").partition("Traceback (most recent call last)")[0].rstrip() or error
        raised = exception.get("exception.message")
        step.error = self._content.payloads.digest(first_told(raised, result[0], message, error_type))
        if not is_marked:
            return None
        # The result says more than a status does, so the classifier is left to read that.
        hint = first_told(error_type, exception.get("exception.type"))
        return first_told(
            raised, None if result[0] else message
        ), f"status {hint}" if hint.isdecimal() else hint

    def _finish_flags(self, reasons: Any) -> int:
        """The flags for one finish reason, a list of them, or that list as JSON."""
        if isinstance(reasons, str):
            reasons = parse(reasons) if reasons.startswith("[") else (reasons,)
        flags = 0
        for reason in reasons if isinstance(reasons, SEQUENCES) else ():
            if isinstance(reason, str) and reason.lower() in self.table.length_limits:
                flags |= LENGTH_LIMIT
            elif reason == "compaction":
                flags |= COMPACTED
        return flags

    def _is_control_flow(self, *texts: Any) -> bool:
        """Each text is a class name, perhaps with its module before it or its arguments after it."""
        for text in texts:
            word = isinstance(text, str) and _LEADING_WORD.match(text)
            if word and word[0].rpartition(".")[2] in self.table.control_flow:
                return True
        return False


def count_cache(step: Step, total: int = 0, is_left_out: bool = False) -> None:
    """Make cached tokens part of the input, where the counts or the table show that they are not."""
    cached = step.cache_read_tokens + step.cache_write_tokens
    whole = step.input_tokens + cached
    if cached > step.input_tokens or total == whole + step.output_tokens or is_left_out:
        step.input_tokens = min(whole, MAX_TOKENS)


def token_count(value: Any) -> int:
    """A count given as any number or as text. 0, which means unknown, if it is negative or absurd."""
    if type(value) is not int:
        try:
            value = 0 if value is None or isinstance(value, bool) else int(float(value))
        except (TypeError, ValueError, OverflowError) as error:
            raise_if_interrupt(error)
            return 0
    return value if 0 <= value <= MAX_TOKENS else 0
