"""Searches with many expressions. `re` would try each at every place, so a sieve says where to try which."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache

from steadyspan.kernels.sieve import MARKS, Sieve


class Patterns(Sieve):
    """Numbered expressions. Each is compiled when a text first comes close to it, and most never are."""

    def __init__(self, expressions: Sequence[str], flags: int = re.MULTILINE) -> None:
        super().__init__(expressions, flags)
        self._pattern = cache(self._compiled)  # `re` has a cache too, but the application can fill it.
        self.marked = lru_cache(256)(self._marked)

    def _marked(self, marks: int) -> list[tuple[int, re.Pattern[str]]]:
        numbers = range(len(self.expressions))
        return [(number, self._pattern(number)) for number in numbers if marks >> number % MARKS & 1]

    def _compiled(self, number: int) -> re.Pattern[str]:
        return re.compile(self.expressions[number], self.flags)

    def search(self, text: str) -> re.Match[str] | None:
        """The first match of any."""
        for place, marks in self.hits(text):
            for _, pattern in self.marked(marks):
                if found := pattern.match(text, place):
                    return found
        return None

    def sub(self, replacement: Callable[[int, re.Match[str]], str], text: str) -> str:
        """As `re.sub` does for them all, but `replacement` is also given the expression's number."""
        done, end = "", 0
        for place, marks in self.hits(text):
            if place >= end:
                for number, pattern in self.marked(marks):
                    if found := pattern.match(text, place):
                        done += text[end:place] + replacement(number, found)
                        if (end := found.end()) > place:
                            break
        return done + text[end:]

    def is_whole(self, text: str) -> bool:
        """Whether one matches the whole text."""
        marks = self.marks_at_start(text)
        return marks != 0 and any(pattern.fullmatch(text) for _, pattern in self.marked(marks))


class Lines(Patterns):
    """Groups of expressions that are tried on each line. One without `^` may skip the line's start."""

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        self._groups = groups
        super().__init__(
            [either(f"^(?:{one})" if one[0] == "^" else one for one in group) for group in groups]
        )

    def _compiled(self, number: int) -> re.Pattern[str]:
        return compiled(one if one[0] == "^" else f".*?(?:{one})" for one in self._groups[number])

    def find(self, text: str) -> list[tuple[int, Iterator[re.Match[str]]]]:
        """The number of each group that may match, in order, and its matches."""
        if not (hits := self.hits(text)):
            return []
        all_marks = 0
        for _, marks in hits:
            all_marks |= marks
        return [(n, _matches(pattern, 1 << n % MARKS, text, hits)) for n, pattern in self.marked(all_marks)]


def _matches(
    pattern: re.Pattern[str], mark: int, text: str, hits: list[tuple[int, int]]
) -> Iterator[re.Match[str]]:
    free = 0  # Lines that start before this have been tried, or are part of a match.
    for place, marks in hits:
        if marks & mark and (start := text.rfind("\n", 0, place) + 1) >= free:
            free = start + 1
            if found := pattern.match(text, start):
                free = max(free, found.end())
                yield found


def either(expressions: Iterable[str]) -> str:
    """One expression that matches what any of these does."""
    return "|".join(expressions) or "(?!)"


def compiled(expressions: Iterable[str]) -> re.Pattern[str]:
    """The same, in which `^` and `$` are the ends of a line."""
    return re.compile(either(expressions), re.MULTILINE)
