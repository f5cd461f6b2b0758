"""Reads the JSON objects of a file one at a time, whether they are on lines, indented, or in a list."""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from steadyspan.inputs import format
from steadyspan.inputs.compression import DAMAGE, Stream
from steadyspan.inputs.format import BadRecord
from steadyspan.inputs.otlp_json import mended
from steadyspan.inputs.raw import BadRequest

Found: TypeAlias = tuple[int, Any] | BadRecord  # An object comes with the line on which it starts.

# The keys under which APIs list their records.
LISTS = ("data", "traces", "runs", "observations", "spans", "batches", "items")

_CHUNK, _LOOK_AHEAD = 2**18, 2**12
_GAP = re.compile(r"[\s\ufeff,\[\]]*")
_PAGE = re.compile(r'\{\s*"(?:' + "|".join(LISTS) + r')"\s*:\s*(?=\[)')
_KEY = re.compile(r'"\w*"\s*:\s*')
_FIRST_KEY = re.compile(r'\{\s*("[\w.]{1,100}")')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_decode = json.JSONDecoder().raw_decode  # Unlike msgspec, it says where a value ends, and takes pandas' NaN.


class _Invalid(Exception):
    """One value cannot be read."""


def objects(stream: Stream) -> Iterator[Found]:
    """Each object at the top of the file, in a list there, or in a page such as `{"data": [...]}`."""
    text, lists, pages, damaged = _Text(stream), 0, 0, 0
    indent: str | None = ""  # Of the next object, if it begins a line.
    key = None  # The first of the last object.
    while text.has_more():
        if gap := text.take(_GAP):
            lists += gap.count("[") - gap.count("]")
            before = gap.rpartition("\n")[2]
            indent = before if "\n" in gap and not before.strip() else None
        elif text.take(_PAGE):
            pages += 1
        elif pages and text.startswith("}"):
            text.at, pages = text.at + 1, pages - 1
        else:
            line, is_about_page = text.line(), pages and text.take(_KEY)
            key = match[1] if (match := _FIRST_KEY.match(text.text, text.at)) else key
            try:
                if not is_about_page and not text.startswith("{"):
                    raise _Invalid("not a JSON object")
                value = text.value()
            except _Invalid as error:
                if damaged != line:
                    yield BadRecord(damaged := line, str(error))
                text.at += 1
                text.find(_next_object(indent, key))
            else:
                if not is_about_page:
                    yield line, value
    if (lists > 0 or pages) and not damaged:
        yield BadRecord(text.line(), "not valid JSON: the file ends in the middle of a list")


def objects_among_text(stream: Stream, opening: str, inside: str) -> Iterator[Found]:
    """Each object that begins with `opening`, in a program's output. Only those hold `inside`."""
    text, either, is_reported = _Text(stream), re.compile(f"{opening}|{inside}"), False
    while text.find(either):
        line = text.line()
        try:
            if not text.startswith("{"):
                raise _Invalid("the start of this record is damaged")
            yield line, text.value()
            is_reported = False
        except _Invalid as error:
            if text.startswith("{") or not is_reported:
                yield BadRecord(line, str(error))
            text.at, is_reported = text.at + 1, True


def _next_object(indent: str | None, key: str | None) -> re.Pattern[str]:
    """Where to go on after damage: at an object that is indented no deeper, or else begins alike."""
    if indent is not None:
        return re.compile(rf"\n[ \t]{{0,{len(indent)}}}[\[{{]")
    return re.compile(r"\n[\[{]" + (rf"|\{{\s*{re.escape(key)}" if key else ""))


class _Text:
    """A window on the file, which holds at least the value that is being read."""

    def __init__(self, stream: Stream) -> None:
        self.text, self.at = "", 0
        self._stream, self._utf8 = stream, codecs.getincrementaldecoder("utf-8-sig")("replace")
        self._line, self._counted = 1, 0
        self._damage: Exception | None = None

    def line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def has_more(self) -> bool:
        while len(self.text) - self.at < _LOOK_AHEAD and self._extend(must=self.at >= len(self.text)):
            pass
        return self.at < len(self.text)

    def startswith(self, start: str) -> bool:
        return self.text.startswith(start, self.at)

    def take(self, pattern: re.Pattern[str]) -> str:
        taken = match[0] if (match := pattern.match(self.text, self.at)) else ""
        self.at += len(taken)
        return taken

    def find(self, pattern: re.Pattern[str]) -> bool:
        """Move to the next match, or else to the end."""
        while not (match := pattern.search(self.text, self.at)):
            self.at = max(self.at, len(self.text) - _LOOK_AHEAD)
            if not self._extend():
                self.at = len(self.text)
                return False
        self.at = match.start()
        return True

    def value(self) -> Any:
        """Raises `_Invalid` if it is damaged, and `BadRequest` if it is too large."""
        while True:
            try:
                value, end = _decode(self.text, self.at)
                if _SURROGATE.search(self.text, self.at, end):
                    value = json.loads(mended(self.text[self.at : end].encode()))
            except json.JSONDecodeError as error:
                is_cut = error.msg.startswith("Unterminated") or error.pos >= len(self.text)
                may_be_cut = is_cut or error.pos > len(self.text) - 16  # Within a word, such as `null`.
                if not (may_be_cut and self._extend()):
                    reason = "it is cut short" if is_cut else error.msg.removesuffix(" at")
                    raise _Invalid(f"not valid JSON: {reason}") from None
            except ValueError:
                raise _Invalid("a number has too many digits") from None
            except RecursionError:
                raise _Invalid("values are nested too deeply") from None
            else:
                self.at = end
                return value

    def _extend(self, must: bool = True) -> bool:
        """Drop what has been read, and read on. Damage is raised only once the text before it is used up."""
        held, more = len(self.text) - self.at, bytearray()
        if held > format.MAX_RECORD_BYTES:
            raise BadRequest(f"{format.too_large()}. The rest of the file was not read")
        wanted = min(max(_CHUNK, 3 * held), format.MAX_RECORD_BYTES + 1 - held)
        try:
            while not self._damage and (chunk := self._stream.read1(min(wanted - len(more), _CHUNK))):
                more += chunk
        except DAMAGE as error:
            self._damage = error
        if more:
            self.line()
            self.text, self.at, self._counted = self.text[self.at :] + self._utf8.decode(more), 0, 0
        elif self._damage and must:
            raise self._damage
        return bool(more)
