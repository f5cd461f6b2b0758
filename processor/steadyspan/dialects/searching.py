"""Ways to search less, as `re` tries every expression at every place in a text."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from re import _parser  # type: ignore[attr-defined]
from typing import Any, Final, TypeVar

_MAX_REMEMBERED: Final = 128
_Answer = TypeVar("_Answer")


class Lines:
    """Expressions that are searched for line by line, if all of them start with `^`."""

    def __init__(self, expressions: Sequence[str]) -> None:
        self.pattern = compiled(expressions)
        self._next_line = None
        if _parser.parse(self.pattern.pattern)[0] == (_parser.AT, _parser.AT_BEGINNING):
            self._next_line = compiled([rf"\n(?:{self.pattern.pattern})"]).search

    def find(self, text: str) -> list[re.Match[str]]:
        """What `finditer` gives. `re` can skip to a line break, but not to a `^`."""
        if self._next_line is None:
            return list(self.pattern.finditer(text))
        match = self.pattern.match
        matches = [first] if (first := match(text)) else []
        start = max(first.end() - 1, 0) if first else 0
        while (line := self._next_line(text, start)) and (found := match(text, line.start() + 1)):
            matches.append(found)
            start = max(found.end() - 1, found.start())
        return matches


def compiled(expressions: Sequence[str]) -> re.Pattern[str]:
    """One expression that matches what any of these does. `^` and `$` are the ends of a line."""
    return re.compile("|".join(expressions) or "(?!)", re.MULTILINE)


def remembered(search: Callable[..., _Answer]) -> Callable[..., _Answer]:
    """Errors repeat. Unlike `lru_cache`, this keeps only a hash of the arguments, which are users' text."""
    answers: dict[int, tuple[_Answer]] = {}

    def recall(*arguments: object) -> _Answer:
        if (known := answers.get(key := hash(arguments))) is None:
            if len(answers) >= _MAX_REMEMBERED:
                answers.clear()
            known = answers[key] = (search(*arguments),)
        return known[0]

    return recall


def needed_texts(expression: str) -> set[str]:
    """Plain texts, of which every match holds one. Empty text is among them if nothing better is known."""
    return _needed(_parser.parse(expression))


def _needed(parts: Any) -> set[str]:
    return max(_choices(parts), key=lambda texts: min(map(len, texts)), default={""})


def _choices(parts: Any) -> Iterator[set[str]]:
    for kind, run in groupby(parts, lambda part: part[0]):
        if kind is _parser.LITERAL:
            yield {"".join(chr(code) for _, code in run)}
        elif kind is _parser.BRANCH:
            for _, (_, branches) in run:
                yield {text for branch in branches for text in _needed(branch)}
