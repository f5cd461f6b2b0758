"""Ways to search less, as `re` tries every expression at every place in a text."""

import re
from collections.abc import Callable, Sequence
from typing import Final, TypeVar

_MAX_REMEMBERED: Final = 128
_Answer = TypeVar("_Answer")


class Lines:
    """Expressions that are tried at the start of each line. One without `^` may skip a part of the line."""

    def __init__(self, expressions: Sequence[str]) -> None:
        self._first = compiled([one if one.startswith("^") else f".*?(?:{one})" for one in expressions])
        self._next = compiled([rf"\n(?:{self._first.pattern})"])  # `re` can skip to this, but not to a `^`.

    def find(self, text: str) -> list[re.Match[str]]:
        match, next_line = self._first.match, self._next.search
        matches = [first] if (first := match(text)) else []
        start = max(first.end() - 1, 0) if first else 0
        while (line := next_line(text, start)) and (found := match(text, line.start() + 1)):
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
