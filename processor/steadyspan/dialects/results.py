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
_GRAPHQL_KEYS: Final = frozenset({"errors", "data", "extensions"})
_COLOUR = re.compile(r"\x1b\[[\d;?]{0,20}[A-Za-z]|\r(?=\n)")


class Envelopes:
    """Reads the fields of a JSON result, and the lines before and after a command's output."""

    def __init__(self, table: OutcomeTable) -> None:
        self._table = table
        numbers = count()  # Groups cannot share a name.
        lines = "|".join(expressions(table.envelopes))
        lines = re.sub(r"\(\?P<code>", lambda _: f"(?P<code{next(numbers)}>", lines)
        self._header = re.compile(rf"(?:(?:{lines})(?:\n+|\Z)){{1,{_MAX_ENVELOPE_LINES}}}").match
        self._line = re.compile(lines).fullmatch
        self._message_keys = frozenset(table.message_keys)
        self._exit_keys = frozenset(table.exit_code_keys)
        self.keys = self._exit_keys.union(
            table.status_keys, table.success_keys, ("error", "errors", "metadata")
        )
        """An object with none of these keys says nothing of its call."""

    def strip(self, text: str) -> tuple[str, int | None]:
        """The output without its header and trailer, and the exit code in them."""
        start, end, code = 0, len(text), None
        if found := self._header(text, 0, HEAD):
            start, code = found.end(), found.lastgroup and found[found.lastgroup]
        for _ in range(_MAX_ENVELOPE_LINES):
            cut = text.rfind("\n", end - _MAX_ENVELOPE_LINE if end > _MAX_ENVELOPE_LINE else 0, end)
            if cut < start - 1 or cut < 0:
                break
            if cut + 1 < end:
                if not (found := self._line(text, cut + 1, end)):
                    break
                code = code or (found.lastgroup and found[found.lastgroup])
            end = cut
        return text[start:end], None if code is None else exit_code(code)

    def fields(self, value: dict[str, Any], size: int) -> tuple[int, int | None]:
        """The outcome that an object's fields state, and its exit code. `size` is its length as text."""
        table = self._table
        for holder in value, value.get("metadata"):
            if isinstance(holder, dict) and not self._exit_keys.isdisjoint(holder):
                codes = (exit_code(holder.get(key)) for key in table.exit_code_keys)
                if (code := next((code for code in codes if code is not None), None)) is not None:
                    return UNKNOWN, code
        if reports_failure(value) or any(value.get(key) is False for key in table.success_keys):
            return FAILED, None
        if len(value) <= _MAX_STATUS_KEYS:
            if value.get("errors") and not value.get("data") and value.keys() <= _GRAPHQL_KEYS:
                return FAILED, None
            for key in table.status_keys:
                if (status := value.get(key)) is None:
                    continue
                word = status.lower() if isinstance(status, str) else None
                is_http = key != "code" or "message" in value  # A bare code may be a product's or an area's.
                if word in table.failed_statuses or (is_http and 400 <= (exit_code(status) or 0) < 600):
                    return FAILED, None
                if word in table.pending_statuses and size <= _MAX_STATUS_TEXT:
                    return PENDING, None
        return UNKNOWN, None

    def status(self, value: dict[str, Any]) -> str:
        """An object's statuses and error codes, which may show its cause."""
        holders = value, value["error"] if isinstance(value.get("error"), dict) else {}
        found = (holder.get(key) for holder in holders for key in self._table.status_keys)
        return " ".join(f"status {code}" for code in found if isinstance(code, str) or exit_code(code))[:HEAD]

    def lone_message(self, value: dict[str, Any]) -> str:
        """The text of an object that is only a wrapper for it. Any other object is data."""
        if len(value) > 2 or self._message_keys.isdisjoint(value):
            return ""
        texts = (value[key] for key in self._table.message_keys if isinstance(value.get(key), str))
        return next(texts, "")

    def message(self, value: Any) -> str:
        """The texts that an object holds as its error or its output, the most telling first."""
        if isinstance(value, dict):
            texts = (self.message(value[key]) for key in self._table.message_keys if key in value)
            return "\n".join(dict.fromkeys(filter(None, texts)))
        if isinstance(value, list | tuple):
            return self.message(value[0]) if value else ""
        return value if isinstance(value, str) else ""


def inside_block(value: dict[str, Any], text: str) -> tuple[Any, str]:
    """What a lone text block holds, as MCP servers put their JSON in one; or else the object itself."""
    if block_text(value) is None:
        return value, text
    inner = parse(text) if text.startswith("{") and len(text) <= HEAD + TAIL else None
    return inner, text


def exit_code(value: Any) -> int | None:
    """An exit code given as a number or as text."""
    if isinstance(value, str) and len(value) < 12 and value.removeprefix("-").isdecimal():
        return int(value)
    return value if type(value) is int and abs(value) < 2**32 else None


def ends(text: str, head: int = HEAD, tail: int = TAIL) -> str:
    """The start and the end of an output, in whole lines where it has any, and without colours."""
    if len(text) > head + tail:
        first, last = text[:head], text[-tail:]
        text = (first.rpartition("\n")[0] or first) + "\n" + (last.partition("\n")[2] or last)
    return (_COLOUR.sub("", text) if "\x1b" in text or "\r" in text else text).rstrip()
