"""Judges a run that is nothing but token counts."""

import re
from typing import TextIO

from steadyspan.analysis.report.explain import write_run
from steadyspan.dialects.step import AGENT, MODEL, Record, Step
from steadyspan.inputs.files import InputError
from steadyspan.runs.replay import replay
from steadyspan.settings import Settings

_TURN = re.compile(r"([0-9]{1,9})(?::([0-9]{1,9}))?")
_THOUSANDS = re.compile(r"[0-9]{1,3}(,[0-9]{3})+(:.*)?")
_SECOND = 10**9


def simulate(counts: str, settings: Settings, form: str, out: TextIO) -> None:
    """`counts` has `INPUT` or `INPUT:OUTPUT` for each turn, parted by spaces, commas or lines."""
    steps = _parse(counts)
    root_id = len(steps) + 1
    records = [
        Record(turn, root_id, "chat", turn * _SECOND, turn * _SECOND + 1, step) for turn, step in steps
    ]
    root = Record(root_id, 0, "invoke_agent", 0, root_id * _SECOND, Step(AGENT))
    write_run(*next(replay(settings, [(0, [*records, root])])).runs[0], settings, form, out)


def _parse(counts: str) -> list[tuple[int, Step]]:
    words = counts.strip().strip("[]").split()
    for word in words:
        if _THOUSANDS.fullmatch(word.rstrip(",")) and (len(words) > 1 or ",0" in word):
            raise InputError(f"{word!r} could be one count or several: write counts like 12000")
    steps = []
    for turn, word in enumerate(" ".join(words).replace(",", " ").split(), 1):
        if not (match := _TURN.fullmatch(word)):
            raise InputError(f"turn {turn}: {word[:40]!r} is not a token count, such as 1200 or 1200:80")
        steps.append((turn, Step(MODEL, int(match[1]), int(match[2] or 0))))
    if not steps:
        raise InputError("give each turn's input tokens, such as: steadyspan simulate 1000 2000 4000")
    return steps
