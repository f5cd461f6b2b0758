"""Cuts a text into passages of about a sentence, each on one line, that can be kept or left out."""

import re
import textwrap
from typing import Final, NamedTuple

from steadyspan.analysis.judge.tokens import estimate

LINE_BREAK: Final = " ¶ "
_SHORTEST, _LONGEST, _WHOLE = 24, 200, 260  # In characters. A text up to `_WHOLE` is one passage.

# What costs tokens and says little, and what takes its place.
_TIDYING: Final = tuple((re.compile(pattern), replacement) for pattern, replacement in (
    (r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16))),
    (r"\x1b\[[0-9;]*[A-Za-z]", ""),
    (r"(?:\\r)?\\n|[\r\x0b\x0c\x85\u2028\u2029]", "\n"),
    (r'\\"', '"'),
    (r"\\t|[\x00-\x09\x0e-\x1f\x7f-\x9f]", " "),
    (r'"([\w:. -]{1,40})": ?', r"\1: "),
    (r"(https?://[^\s)\"']{60})[^\s)\"']{10,}", r"\1…"),
    (r"(?<![A-Za-z0-9])([A-Za-z0-9]{16})[A-Za-z0-9]{32}[\w+/=-]*", r"\1…"),
    (r"([^\w\s]|_)\1{3,}", r"\1\1\1"),
    (r"[^\S\n]+", " "),
    (r" ?\n\s*", "\n"),
    (r"(?<=[{\[,])\n|\n(?=[}\]])", " "),
    (r"(?i)<(?= ?/? ?trace)", "‹"),  # No text may open or close the trace.
))  # fmt: skip
_SENTENCE_END: Final = re.compile(r"(?<=[^\d\s][.!?]) (?=[A-Z])|(?<=[}\]],) ?|(?<=[。！？])(?=.)")
_WORD: Final = re.compile(r"[\u2e80-\ud7ff]|\d+(?:[.,]\d+)*|[^\W\d_\u2e80-\ud7ff]{2,}")


class Passage(NamedTuple):
    text: str
    joint: str  # What stood between it and the one before.
    words: frozenset[str]
    tokens: int


def tidy(text: str) -> str:
    for pattern, replacement in _TIDYING:
        text = pattern.sub(replacement, text)
    return text


def one_line(name: str) -> str:
    return " ".join(tidy(name).split())


def passages(text: str) -> list[Passage]:
    """At least one, even of an empty text."""
    pieces: list[tuple[str, str]] = []
    for line in filter(None, map(str.strip, tidy(text).split("\n"))):
        joint = LINE_BREAK
        for sentence in filter(None, _SENTENCE_END.split(line)):
            for piece in [sentence] if len(sentence) <= _LONGEST else _even_parts(sentence):
                last = pieces[-1][1] if pieces else ""
                if last and min(len(last), len(piece)) < _SHORTEST and len(last) + len(piece) < _LONGEST // 2:
                    pieces[-1] = pieces[-1][0], last + joint + piece
                else:
                    pieces.append((joint, piece))
                joint = " "
    if sum(len(piece) for _, piece in pieces) <= _WHOLE:
        pieces = [("", "".join(joint + piece for joint, piece in pieces).removeprefix(LINE_BREAK))]
    return [
        Passage(piece, joint, frozenset(_WORD.findall(piece.lower())), estimate(piece) + 1)
        for joint, piece in pieces
    ]


def _even_parts(sentence: str) -> list[str]:
    width = len(sentence) // (len(sentence) // _LONGEST + 1) + _SHORTEST // 2
    return textwrap.wrap(sentence, width, break_on_hyphens=False)
