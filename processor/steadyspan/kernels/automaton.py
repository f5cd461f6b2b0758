"""Turns regular expressions into the sieve's nodes.

The nodes accept all that the expressions match, and may accept more: what they cannot say is left out.
`re`'s own parser reads the expressions, so the two never disagree about the syntax. That parser is private.
If a Python changes it, the expressions that cannot be read are tried at every place, which is only slow.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import count
from typing import Any, Final

from steadyspan.interrupts import raise_if_interrupt
from steadyspan.kernels.native import lib

_MAX_COPIES: Final = 8  # Of a repeated part, with those of the repeats around it. Any number may follow.

# Sets of symbols, with a bit for each.
_ASCII: Final = (1 << 128) - 1
_EDGE: Final[int] = 1 << lib.SS_EDGE
_CHARACTERS: Final = _EDGE - 1
_NOT_ASCII: Final = _CHARACTERS - _ASCII
_NEWLINE: Final = 1 << ord("\n")
_CATEGORIES: Final = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_ONE_CHARACTER: Final = ("LITERAL", "NOT_LITERAL", "ANY", "IN")
# Plain numbers, as arithmetic on `re`'s own flags is slow.
_ANY_CASE, _MULTILINE, _DOTALL, _ONLY_ASCII = map(int, (re.IGNORECASE, re.MULTILINE, re.DOTALL, re.ASCII))


class Automaton:
    """The `nodes` and `sets` that ckernels/text/sieve.h describes."""

    def __init__(self, expressions: Sequence[str], flags: int) -> None:
        self.nodes: list[tuple[int, int, int, int]] = []
        self._sets: dict[int, int] = defaultdict(count().__next__)  # Each set's number.
        self._number = 0  # Of the expression that is being added.
        start = self._test(lib.SS_READ, 0, 0)
        for number, expression in enumerate(expressions):
            self._number = number
            start = self._node(lib.SS_FORK, start, self._expression(expression, int(flags)))
        self._test(lib.SS_READ, _CHARACTERS | _EDGE, start)
        self.sets = b"".join(symbols.to_bytes(lib.SS_SYMBOL_BYTES, "little") for symbols in self._sets)

    def _expression(self, expression: str, flags: int) -> int:
        end = self._node(lib.SS_MATCH, 0, 0)
        try:
            parts = re._parser.parse(expression, flags)  # type: ignore[attr-defined]
            return self._sequence(parts, parts.state.flags, end, _MAX_COPIES)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise_if_interrupt(error)
            return end

    # Each of these adds nodes that lead on to the node `then`, and gives the first of them.

    def _node(self, kind: int, argument: int, then: int) -> int:
        self.nodes.append((kind, argument, then, self._number))
        return len(self.nodes) - 1

    def _test(self, kind: int, symbols: int, then: int) -> int:
        return self._node(kind, self._sets[symbols], then)

    def _sequence(self, parts: Any, flags: int, then: int, copies: int) -> int:
        for operation, value in reversed(parts.data):
            then = self._part(operation.name, value, flags, then, copies)
        return then

    def _part(self, name: str, value: Any, flags: int, then: int, copies: int) -> int:
        if name == "LITERAL":  # Nine parts in ten.
            return self._test(lib.SS_READ, _literal(value, flags), then)
        if name in _ONE_CHARACTER:
            return self._test(lib.SS_READ, _symbols(name, value, flags)[0], then)
        if name == "BRANCH":
            first, *others = [self._sequence(branch, flags, then, copies) for branch in value[1]]
            for other in others:
                first = self._node(lib.SS_FORK, first, other)
            return first
        if name == "SUBPATTERN":
            _, added, removed, parts = value
            removed |= _ONLY_ASCII if added & re.UNICODE else 0
            return self._sequence(parts, (flags | added) & ~removed, then, copies)
        if name == "ATOMIC_GROUP":
            return self._sequence(value, flags, then, copies)
        if name in ("MAX_REPEAT", "MIN_REPEAT", "POSSESSIVE_REPEAT"):
            return self._repeat(value, flags, then, copies)
        if name == "AT":
            return self._anchor(value.name, flags, then)
        if name == "FAILURE" or (name == "ASSERT_NOT" and not value[1]):  # Pythons differ on `(?!)`.
            return self._test(lib.SS_READ, 0, then)
        if name in ("ASSERT", "ASSERT_NOT"):
            direction, parts = value
            if len(parts) != 1 or parts[0][0].name not in _ONE_CHARACTER:
                return then
            inside, outside = _symbols(parts[0][0].name, parts[0][1], flags)
            kind = lib.SS_AHEAD if direction > 0 else lib.SS_BEHIND
            return self._test(kind, inside if name == "ASSERT" else outside | _EDGE, then)
        return self._node(lib.SS_MATCH, 0, 0)  # What is not known here may match anything.

    def _repeat(self, value: Any, flags: int, then: int, copies: int) -> int:
        least, most, parts = value
        needed = min(least, copies)
        copies //= needed + 1
        if most == needed + 1:
            then = self._node(lib.SS_FORK, then, self._sequence(parts, flags, then, copies))
        elif most > needed:
            loop = self._node(lib.SS_FORK, then, then)
            self.nodes[loop] = lib.SS_FORK, then, self._sequence(parts, flags, loop, copies), self._number
            then = loop
        for _ in range(needed):
            then = self._sequence(parts, flags, then, copies)
        return then

    def _anchor(self, name: str, flags: int, then: int) -> int:
        if name in ("AT_BEGINNING", "AT_BEGINNING_STRING"):
            is_line = name == "AT_BEGINNING" and flags & _MULTILINE
            return self._test(lib.SS_BEHIND, _EDGE | _NEWLINE if is_line else _EDGE, then)
        if name in ("AT_END", "AT_END_STRING"):
            return self._test(lib.SS_AHEAD, _EDGE | _NEWLINE if name == "AT_END" else _EDGE, then)
        if name != "AT_BOUNDARY":
            return then
        word = _category("CATEGORY_WORD", False) | _NOT_ASCII
        other = _category("CATEGORY_NOT_WORD", False) | _NOT_ASCII | _EDGE
        start = self._test(lib.SS_BEHIND, other, self._test(lib.SS_AHEAD, word, then))
        end = self._test(lib.SS_BEHIND, word, self._test(lib.SS_AHEAD, other, then))
        return self._node(lib.SS_FORK, start, end)


def _symbols(name: str, value: Any, flags: int) -> tuple[int, int]:
    """The symbols of the characters that a part may match, and of those that it may not."""
    inside, is_negated = 0, name in ("NOT_LITERAL", "ANY")
    if name == "ANY":
        inside = 0 if flags & _DOTALL else _NEWLINE
    elif name != "IN":
        inside = _range(value, value)
    else:
        for operation, member in value:
            if operation.name == "NEGATE":
                is_negated = True
            elif operation.name == "CATEGORY":
                inside |= _category(member.name, bool(flags & _ONLY_ASCII)) | _NOT_ASCII
            elif operation.name in ("RANGE", "LITERAL"):
                inside |= _range(*member) if operation.name == "RANGE" else _range(member, member)
            else:
                return _CHARACTERS, _CHARACTERS
    outside = _CHARACTERS & ~(inside & _ASCII)
    if flags & _ANY_CASE:
        inside = _in_any_case(inside)
    return (outside, inside) if is_negated else (inside, outside)


@lru_cache(1024)
def _literal(character: int, flags: int) -> int:
    return _symbols("LITERAL", character, flags)[0]


def _range(first: int, last: int) -> int:
    if last < 128:
        return (2 << last) - (1 << first)
    return 1 << (128 | last & 63) if first == last else _range(min(first, 128), 127) | _NOT_ASCII


def _in_any_case(symbols: int) -> int:
    letters = (symbols | symbols >> 32) & _range(ord("A"), ord("Z"))
    shared = sum(1 << ord(letter) for letter in "IKS")  # These have forms outside ASCII, such as the long s.
    if symbols & _NOT_ASCII:
        letters |= shared
    return symbols | letters | letters << 32 | (_NOT_ASCII if letters & shared else 0)


@cache
def _category(name: str, is_ascii: bool) -> int:
    """Its ASCII members."""
    expression = _CATEGORIES[name.rpartition("_")[2]]
    found = re.findall(expression, "".join(map(chr, range(128))), re.ASCII if is_ascii else 0)
    members = sum(1 << ord(character) for character in found)
    return _ASCII - members if "_NOT_" in name else members
