"""Tells transcripts from their first bytes, and reads the arrays in them."""

import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import blake2b
from typing import TypeVar

from msgspec import Raw, ValidationError

from steadyspan.inputs.format import BadRecord
from steadyspan.inputs.lines import decoded
from steadyspan.inputs.raw import BadRequest

_T = TypeVar("_T")
_FIRST_ROWS = 2**15  # Bytes. Enough to get past a first row that is damaged.
_OBJECT = re.compile(rb"[\[\s]*+\{")
_TOKEN = re.compile(rb'"([^"\\]*+(?:\\.[^"\\]*+)*+)"?(\s*:)?|[{}]')


def has_row(head: bytes, word: bytes, *keys: bytes, within: int = _FIRST_ROWS) -> bool:
    """Whether the first line with this JSON string is an object with these keys."""
    if (at := head.find(b'"%b"' % word, 0, within)) < 0:
        return False
    line = head[max(head.rfind(b"\n", 0, at), head.rfind(b"\r", 0, at)) + 1 :]
    return line.startswith(b'{"') and has_keys(line, *keys)


def has_keys(head: bytes, *keys: bytes) -> bool:
    """Whether the object with which a file begins, in any number of arrays, has these keys within `head`."""
    if not _OBJECT.match(head) or not all(b'"%b"' % key in head for key in keys):
        return False
    missing, depth = set(keys), 0
    for token in _TOKEN.finditer(head):
        if token[1] is None:
            depth += 1 if token[0] == b"{" else -1
        elif depth == 1 and token[2]:
            missing.discard(token[1])
        if not (missing and depth):
            break
    return not missing


def elements(
    line: int, texts: Iterable[Raw], decode: Callable[[bytes], _T], noun: str
) -> Iterator[_T | BadRecord]:
    """The elements of an array in the document that begins on `line`. A bad one costs only itself."""
    for number, text in enumerate(texts, 1):
        try:
            yield decoded(bytes(text), decode, f"a {noun}")
        except BadRequest as error:
            yield BadRecord(line, f"{noun} {number}: {error}")


def key_of(texts: Iterable[Raw]) -> str:
    """Stands for an array that has no id, however its text is laid out."""
    digest = blake2b(digest_size=16)
    for text in texts:
        digest.update(bytes(text).translate(None, b" \t\r\n"))
    return digest.hexdigest()


def one_of(word: str, field: str, known: tuple[str, ...]) -> str:
    """For a decoder to call. To pass over a speaker that it does not know would silently drop a turn."""
    if (word := word.strip().lower()) not in known:
        raise ValidationError(f"its {field} is none of {', '.join(known)}")
    return word
