"""Splits a tool's result into what its envelope says and the output inside."""

import re
from itertools import count
from typing import Any, Final

from steadyspan.dialects.outcome_table import OutcomeTable, expressions
from steadyspan.dialects.payload import block_text, parse, reports_failure
from steadyspan.dialects.step import FAILED, PENDING, UNKNOWN

HEAD: Final = 2000
TAIL: Final = 3000
_MAX_ENVELOPE_LINES: Final = 12
_MAX_ENVELOPE_LINE: Final = 400
# A larger object is a record, such as an order or a past job. Its status is not that of the call.
_MAX_STATUS_KEYS: Final = 8
_MAX_STATUS_TEXT: Final = 300
# A record names itself, and may say when it began or ended. The id of a request is part of any reply.
_RECORD_ID = re.compile(r"(?!request|trace|correlation|error)(?:(?:\w+_)?id|\w+Id)")
_RECORD_TIME = re.compile(r"(?i:(?:creat|start|updat|finish|complet|end|stopp)(?:ed)?_?(?:at|time))")
# The whole of an error from GraphQL, Jira or AWS Lambda.
_ERROR_KEYS: Final = ("errors", "errorMessages", "errorMessage")
_ERROR_BODY: Final = frozenset({*_ERROR_KEYS, "data", "extensions", "errorType", "stackTrace", "requestId"})
_COLOUR = re.compile(r"\x1b\[[\d;?]{0,20}[A-Za-z]")


class Envelopes:
    """Reads the fields of a JSON result, and the lines before and after a command's output."""

    def __init__(self, table: OutcomeTable) -> None:
        self._table = table
        numbers = count()  # Groups cannot share a name.
        lines = "|".join(expressions(table.envelopes))
        lines = re.sub(r"\(\?P<code>", lambda _: f"(?P<code{next(numbers)}>", lines)
        self._lines = re.compile(rf"(?:(?:{lines})(?:[\r\n]+|\Z)){{1,{_MAX_ENVELOPE_LINES}}}").match
        self._exit_keys = frozenset(table.exit_code_keys)
        keys = (*table.exit_code_keys, *table.status_keys, *table.success_keys, *table.timeout_keys)
        self._is_data = frozenset({*keys, *table.message_keys, "metadata"}).isdisjoint

    def strip(self, text: str) -> tuple[str, int | None]:
        """The output without its header and trailer, and the exit code in them."""
        start, end, code, lines = 0, len(text), None, 0
        if found := self._lines(text, 0, HEAD):
            start, code = found.end(), found.lastgroup and found[found.lastgroup]
        while lines < _MAX_ENVELOPE_LINES and end >= start:
            cut = text.rfind("\n", end - _MAX_ENVELOPE_LINE if end > _MAX_ENVELOPE_LINE else 0, end)
            if cut < start - 1 or cut < 0:
                break
            if line := text[cut + 1 : end].removesuffix("\r"):
                if not (found := self._lines(line)) or found.end() < len(line):
                    break
                code = code or (found.lastgroup and found[found.lastgroup])
            end, lines = cut, lines + 1
        return text[start:end].lstrip("\n"), None if code is None else exit_code(code)

    def open(
        self, value: dict[str, Any], text: str, stated: int, has_error: bool, is_lookup: bool = False
    ) -> tuple[str, int, int | None, str]:
        """An object's output, the outcome that it or its wrapper states, its exit code and its statuses."""
        if "text" in value and block_text(value) is not None:  # MCP servers put their JSON in a text block.
            inner = parse(text) if text.startswith("{") and len(text) <= HEAD + TAIL else None
            if not isinstance(inner, dict):
                return text, stated, None, ""
            value = inner
        if self._is_data(value):
            return text if stated or has_error else "", stated, None, ""
        # A record's own `error` sets `stated` too, but a flag such as MCP's is about the call.
        is_flagged = stated and not value.get("error")
        if is_lookup and not (has_error or is_flagged) and self._is_failed_record(value):
            return "", UNKNOWN, None, ""
        if (code := self._exit_code(value)) is not None:
            return self._message(value), UNKNOWN, code, ""
        stated = stated or self._outcome(value, len(text))
        if stated == FAILED or has_error:
            return self._message(value) or text, stated, None, self._statuses(value)
        # An object of one or two keys is only a wrapper for its text. A larger one is data, or a command's.
        is_wrapper = len(value) <= 2 and not any(isinstance(part, dict | list) for part in value.values())
        return self._message(value) if is_wrapper or "stderr" in value else "", stated, None, ""

    def _exit_code(self, value: dict[str, Any]) -> int | None:
        for holder in value, value.get("metadata"):
            if isinstance(holder, dict) and not self._exit_keys.isdisjoint(holder):
                codes = (exit_code(holder.get(key)) for key in self._table.exit_code_keys)
                return next((code for code in codes if code is not None), None)
        return None

    def _outcome(self, value: dict[str, Any], size: int) -> int:
        table = self._table
        if reports_failure(value) or self._has_timed_out(value) or self._denies_success(value):
            return FAILED
        if len(value) > _MAX_STATUS_KEYS:
            return UNKNOWN
        if value.keys() <= _ERROR_BODY and any(map(value.get, _ERROR_KEYS)) and not value.get("data"):
            return FAILED
        for key in table.status_keys:
            if (status := value.get(key)) is not None:
                word = status.lower() if isinstance(status, str) else None
                is_http = key != "code" or "message" in value  # A bare code may be a product's or an area's.
                # A bare state is that of the thing asked about, such as a commit's checks.
                is_failure = word in table.failed_statuses and (key != "state" or self._message(value))
                if is_failure or (is_http and 400 <= (exit_code(status) or 0) < 600):
                    return FAILED
                if word in table.pending_statuses and size <= _MAX_STATUS_TEXT:
                    return PENDING
        return UNKNOWN

    def _is_failed_record(self, value: dict[str, Any]) -> bool:
        """Whether it is a record of something that failed. The status `error` is usually the call's own."""
        statuses = [value[key] for key in self._table.status_keys if key in value]
        word = statuses[0].lower() if len(statuses) == 1 and isinstance(statuses[0], str) else ""
        if word not in self._table.failed_statuses or word == "error" or self._denies_success(value):
            return False
        keys = [key for key in value if isinstance(key, str)]
        # Beside only an id, a message may say why the look-up failed.
        is_plain = any(map(_RECORD_ID.fullmatch, keys)) and not self._message(value)
        return is_plain or any(map(_RECORD_TIME.fullmatch, keys))

    def _denies_success(self, value: dict[str, Any]) -> bool:
        return any(value.get(key) is False for key in self._table.success_keys)

    def _has_timed_out(self, value: dict[str, Any]) -> bool:
        return True in map(value.get, self._table.timeout_keys)

    def _statuses(self, value: dict[str, Any]) -> str:
        """Statuses and error codes, which may show the cause of a failure."""
        if self._has_timed_out(value):
            return "timed out"
        holders = value, value["error"] if isinstance(value.get("error"), dict) else {}
        found = (holder.get(key) for holder in holders for key in self._table.status_keys)
        return " ".join(f"status {code}" for code in found if isinstance(code, str) or exit_code(code))[:HEAD]

    def _message(self, value: Any) -> str:
        """The texts that a value holds as its error or its output, the most telling first."""
        if isinstance(value, dict):
            texts = [self._message(value[key]) for key in self._table.message_keys if key in value]
            return "\n".join(dict.fromkeys(filter(None, texts)))
        if isinstance(value, list | tuple):
            return self._message(value[0]) if value else ""
        return value if isinstance(value, str) else ""


def exit_code(value: Any) -> int | None:
    """An exit code given as a number or as text."""
    if isinstance(value, str) and len(value) < 12 and value.removeprefix("-").isdecimal():
        return int(value)
    return value if type(value) is int and abs(value) < 2**32 else None


def ends(text: str, head: int = HEAD, tail: int = TAIL) -> str:
    """The start and the end of an output, in whole lines where it has any, and without colours."""
    if len(text) > head + tail:
        end, start = text.rfind("\n", 0, head), text.find("\n", -tail) + 1
        text = f"{text[: end if end > 0 else head]}\n{text[start if 0 < start < len(text) else -tail :]}"
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    return (_COLOUR.sub("", text) if "\x1b" in text else text).rstrip()
