"""Takes the varying parts out of an error's message, so that one error has one fingerprint."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Any, Final

from steadyspan.dialects.outcome_table import Mask, load_outcomes
from steadyspan.dialects.searching import remembered
from steadyspan.kernels.text import utf8

_MAX_ARGUMENTS: Final = 64
_MAX_SEARCHED: Final = 4000
_WORD = re.compile(r"\w+")
# Which kind of part stood in a place, and how many of them, is not part of the error.
_MASKED = re.compile(r"<\w+>(?:[\s,;:=#./-]{0,3}<\w+>)*+")
# No shipped mask starts inside a word, or at a plain word. That rules out most places in one step.
_NOT_PROSE: Final = r"(?!(?<=[A-Za-z])[A-Za-z ]|[A-Za-z]++ \D)"


class Masks:
    """Named patterns, applied in one pass."""

    def __init__(self, masks: Sequence[Mask]) -> None:
        self._names = {f"mask{number}": f"<{mask.name}>" for number, mask in enumerate(masks)}
        groups = [
            f"(?P<{key}>{'|'.join(m.match) or '(?!)'})" for key, m in zip(self._names, masks, strict=True)
        ]
        shipped = load_outcomes(()).masks
        own = max((number for number, mask in enumerate(masks, 1) if mask not in shipped), default=0)
        self._pattern = re.compile(
            "|".join([*groups[:own], f"{_NOT_PROSE}(?:{'|'.join(groups[own:]) or '(?!)'})"])
        )
        self._places = remembered(self._find)

    def apply(self, text: str) -> str:
        for start, end, name in reversed(self._places(text)):
            text = text[:start] + name + text[end:]
        return " ".join(text.split())

    def _find(self, text: str) -> list[tuple[int, int, str]]:
        return [(*found.span(), self._names[found.lastgroup or ""]) for found in self._pattern.finditer(text)]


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
