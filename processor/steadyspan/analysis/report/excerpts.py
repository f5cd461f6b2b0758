"""Cuts a call's arguments, its result or a message down to one telling line."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from steadyspan.dialects.payload import parse
from steadyspan.dialects.results import ends

_BREAK = " ⏎ "
# Arguments that say what a call does, so they come first.
_LEADING = ("command", "cmd", "action", "input", "code", "query", "pattern", "url", "path", "file_path")
_RULE = re.compile(r"([-=_*#~+.─━═⎯])\1{3,}")
_WORD = re.compile(r"[^\W_]")
_MASK = re.compile(r"<\w+>")
_OPENER = re.compile(r"""(?:&&|;|⏎) |[({]["'`]?|[:=] ?["'`]""")
_PREAMBLE = range(12, 61)  # Its length.
_CROSSES = "✕✘×✗●"  # They tell a failed test's line from others that name it.
_MIN_SHARING = 5
_MAX_PARTS = 6  # Of a message, between its masks.
_MAX_LEAD_IN = 80  # Of a line, before the error in it.


def clip(text: str, width: int, keep_end: bool = False) -> str:
    """At most `width` characters. With `keep_end` the middle goes, as output often ends in its summary."""
    if len(text) <= width:
        return text
    end = width // 3 if keep_end else 0
    return text[: max(width - end - 1, 0)] + "…" + text[len(text) - end :]


def one_line(text: str) -> str:
    """The start and the end of a text, without colours, blank lines and rules such as `=====`."""
    lines = [" ".join(line.split()) for line in ends(text).splitlines()]
    worded = [_RULE.sub(_rule, line).strip() for line in lines if _WORD.search(line)]
    return _BREAK.join(worded or filter(None, lines))


def _rule(found: re.Match[str]) -> str:
    """One that frames a heading goes. One inside a line, such as a mask or a row of dots, is shortened."""
    return "" if found.start() == 0 or found.end() == len(found.string) else found[1] * 3


def of_arguments(text: str) -> str:
    """The leading argument bare, and the rest as `name=value` with the shortest first."""
    value = parse(text) if text.startswith("{") else None
    if not isinstance(value, dict):
        return _written(text)
    values = {name: _written(part) for name, part in value.items() if part is not None}
    lead = next((name for name in _LEADING if name in values), None)
    bare = [values.pop(lead)] if lead else []
    named = [f"{_written(name)}={part}" for name, part in values.items()]
    return " ".join(bare + sorted(named, key=lambda part: len(part) // 40))


def _written(value: Any) -> str:
    """Every line of what the model wrote counts, even one of punctuation."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _BREAK.join(filter(None, (" ".join(line.split()) for line in ends(text).splitlines()))) or '""'


def without_preambles(calls: Sequence[str]) -> list[str]:
    """Where a third of the calls open alike, as with `cd /work/repo && `, only the first shows that."""
    openings = {
        call: [call[: at.end()] for at in _OPENER.finditer(call, 0, _PREAMBLE[-1]) if at.end() in _PREAMBLE]
        for call in calls
    }
    counts = Counter(opening for found in openings.values() for opening in found)
    common = {opening for opening, count in counts.items() if count >= max(_MIN_SHARING, len(openings) / 3)}
    shorter, shown = [], set()
    for call in calls:
        opening = max(common.intersection(openings[call]), key=len, default="")
        is_cut = opening and opening in shown and len(call) > _PREAMBLE[-1]
        shorter.append("…" + call.removeprefix(opening) if is_cut else call)
        shown.add(opening)
    return shorter


def of_error(output: str, message: str) -> str | None:
    """The error as the output words it, given the classifier's masked message. None if it is not there."""
    text, places = ends(output), []
    for line in message.splitlines():
        if found := re.search(_unmasked(line), text):
            places.append(max(text.rfind("\n", 0, found.start()) + 1, found.start() - _MAX_LEAD_IN))
    if len(places) > 1:  # The lines of a failed check lie far apart.
        return one_line("\n".join(text[at:].partition("\n")[0] for at in sorted(set(places))))
    return one_line(text[places[0] :]) if places else None


def _unmasked(line: str) -> str:
    """An expression for a masked line. Masking also drops some quotes and spaces, so it looks for words."""
    parts = [r"\W+".join(words) for part in _MASK.split(line) if (words := re.findall(r"\w+", part))]
    if not parts:
        return "(?!)"
    lead = line[0] + r".{0,20}?" if line[0] in _CROSSES else r"\b"
    # The groups are atomic, so that a message with many masks cannot make the search slow.
    return lead + "".join(f"(?>.*?{part})" if at else part for at, part in enumerate(parts[:_MAX_PARTS]))
