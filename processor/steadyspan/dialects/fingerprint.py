"""Takes the varying parts out of an error's message, so that one error has one fingerprint."""

import re
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any, Final

from steadyspan.dialects.outcome_table import Mask, expressions
from steadyspan.dialects.payload import SEQUENCES
from steadyspan.dialects.searching import Patterns
from steadyspan.kernels.text import utf8

_MAX_ARGUMENTS: Final = 64
_MAX_SEARCHED: Final = 4000
_WORD = re.compile(r"\w+")
# Which kind of part stood in a place, and how many of them, is not part of the error.
_MASKED = re.compile(r"<\w+>(?:[\s,;:=#./-]{0,3}<\w+>)*+")


class Masks:
    """Named patterns, applied in one pass."""

    def __init__(self, masks: Sequence[Mask]) -> None:
        names = [f"<{mask.name}>" for mask in masks for _ in mask.match]
        self._name = lambda number, _: names[number]
        self._patterns = Patterns(expressions(masks), re.NOFLAG)

    def apply(self, text: str) -> str:
        return " ".join(self._patterns.sub(self._name, text).split())


def without_arguments(text: str, values: Sequence[str], words: bool = True) -> str:
    """The text without the call's values that it echoes. `words` includes values of one word."""
    single = []
    for value in values:
        if value.isascii() and value.isidentifier():
            single.append(value)  # It may also be a part of another word.
        elif len(value) > (3 if value.isascii() else 1):
            text = text.replace(value, "<argument>")
    if words and (echoed := set(filter(text.__contains__, single))):
        return _WORD.sub(lambda word: "<argument>" if word[0] in echoed else word[0], text)
    return text


def is_echo(text: str, values: list[str]) -> bool:
    """Whether the whole of a short text is in the call's values, as after `echo waiting`."""
    text = text.strip()
    return any(value.find(text, 0, _MAX_SEARCHED) >= 0 for value in values)


def values_in(arguments: Any) -> list[str]:
    """The texts in a call's arguments, the longest first."""
    values: list[str] = []
    _collect((arguments,), values)
    values.sort(key=len, reverse=True)
    return values


def fingerprint(tool: str | None, cause: str, message: str) -> int:
    """64 bits, never 0, and the same in every process."""
    text = f"{tool or ''}\n{cause}\n{_MASKED.sub('<>', message)}"
    return int.from_bytes(blake2b(utf8(text), digest_size=8).digest()) or 1


def _collect(members: Iterable[Any], values: list[str]) -> None:
    for member in islice(members, _MAX_ARGUMENTS):
        if len(values) == _MAX_ARGUMENTS:
            return
        if isinstance(member, str):
            values.append(member.strip())
        elif isinstance(member, dict):
            _collect(member.values(), values)
        elif isinstance(member, SEQUENCES):
            _collect(member, values)
