"""Takes the varying parts out of an error's message, so that one error has one fingerprint."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any, Final

from steadyspan.dialects.outcome_table import Mask
from steadyspan.dialects.searching import Patterns, either
from steadyspan.kernels.text import utf8

_MAX_ARGUMENTS: Final = 64
_MAX_SEARCHED: Final = 4000
_WORD = re.compile(r"\w+")
# Which kind of part stood in a place, and how many of them, is not part of the error.
_MASKED = re.compile(r"<\w+>(?:[\s,;:=#./-]{0,3}<\w+>)*+")


class Masks:
    """Named patterns, applied in one pass."""

    def __init__(self, masks: Sequence[Mask]) -> None:
        self._names = [f"<{mask.name}>" for mask in masks]
        self._patterns = Patterns([either(mask.match) for mask in masks], re.NOFLAG)

    def apply(self, text: str) -> str:
        masked, end = "", 0
        for place, marks in self._patterns.hits(text):
            if place >= end:
                for number, pattern in self._patterns.marked(marks):
                    if found := pattern.match(text, place):
                        masked += text[end:place] + self._names[number]
                        end = found.end()
                        if end > place:
                            break
        return " ".join((masked + text[end:]).split())


def without_arguments(text: str, arguments: Any, words: bool = True) -> str:
    """The text without the values that it echoes from the call. `words` includes values of one word."""
    single = set()
    for value in sorted(islice(_strings(arguments), _MAX_ARGUMENTS), key=len, reverse=True):
        if value.isascii() and value.isidentifier():
            single.add(value)  # It may also be a part of another word.
        elif len(value) > (3 if value.isascii() else 1):
            text = text.replace(value, "<argument>")
    if words and single:
        return _WORD.sub(lambda word: "<argument>" if word[0] in single else word[0], text)
    return text


def is_echo(text: str, arguments: Any) -> bool:
    """Whether the whole of a short text is in the call's arguments, as after `echo waiting`."""
    text = text.strip()
    return any(
        value.find(text, 0, _MAX_SEARCHED) >= 0 for value in islice(_strings(arguments), _MAX_ARGUMENTS)
    )


def fingerprint(tool: str | None, cause: str, message: str) -> int:
    """64 bits, never 0, and the same in every process."""
    text = f"{tool or ''}\n{cause}\n{_MASKED.sub('<>', message)}"
    return int.from_bytes(blake2b(utf8(text), digest_size=8).digest()) or 1


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value.strip()
    elif isinstance(value, dict | list | tuple):
        for member in islice(value.values() if isinstance(value, dict) else value, _MAX_ARGUMENTS):
            yield from _strings(member)
