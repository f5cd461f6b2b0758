"""Scores verdicts against known outcomes. The help text in cli/eval.py defines each figure."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Final, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from steadyspan.analysis.evaluation.blame import BlameScores, Scored
from steadyspan.analysis.evaluation.labelled import LEVELS, Course, Labelled, course, first_alarm
from steadyspan.analysis.evaluation.scores import Score, score, token_cap, turn_cap
from steadyspan.analysis.labels import Label
from steadyspan.runs.replay import Replay, replay
from steadyspan.settings import Kernel, Settings
from steadyspan.verdict import STATES, State

_ABLATION: Final[dict[str, frozenset[Kernel]]] = {
    "stability alone": frozenset(),
    "with decimation": frozenset({"decimation"}),
    "with decimation and drift": frozenset({"decimation", "drift"}),
}
_BANDS: Final = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


class FittedCap(Struct):
    limit: int
    score: Score


class Level(Struct):
    """One state or worse as the alarm. The caps are None if there is no solved run to fit them to."""

    score: Score
    turn_cap: FittedCap | None
    token_cap: FittedCap | None


class Group(Struct):
    solved: int
    failed: int
    levels: dict[State, Level]


class Band(Struct):
    """The flagged runs whose confidence is in one range."""

    low: float
    high: float
    solved: int
    failed: int
    confidence: float  # Their mean.
    observed: float  # The share of them that failed. Both are weighted as if half of all runs did.


class Evaluation(Struct):
    all: Group
    sets: dict[str, Group]
    ablation: dict[str, dict[State, Score]]
    calibration: list[Band]
    runs_without_label: int
    labels_without_run: int


class _Run(NamedTuple):
    course: Course
    alarms: dict[tuple[frozenset[Kernel], State], int | None]
    confidence: float | None  # None if it was never flagged.


def evaluate(traces: Labelled, settings: Settings, blame: BlameScores | None = None) -> Evaluation:
    """Judge each labelled trace under `settings`, and again under each choice of kernels."""
    variants = {
        kernels: replace(settings, kernels=kernels) for kernels in {*_ABLATION.values()} - {settings.kernels}
    }

    def scored(label: Label, own: Replay) -> tuple[_Run, list[Scored]]:
        judged = {kernels: next(replay(variant, own.traces)) for kernels, variant in variants.items()}
        judged[settings.kernels] = own
        alarms = {
            (kernels, level): first_alarm(judged[kernels], level) for kernels in judged for level in LEVELS
        }
        for run, _ in own.runs:
            run.failed = label.failed
        blamed = [blame.score(run, steps) for run, steps in own.runs] if blame else []
        return _Run(course(label, own), alarms, _confidence(own)), blamed

    runs: list[_Run] = []
    sets: dict[str, list[_Run]] = defaultdict(list)
    for run, blamed in traces.reduced(settings, scored):
        runs.append(run)
        if name := run.course.label.set:
            sets[name].append(run)
        if blame:
            blame.count(*blamed)
    return Evaluation(
        _group(runs, settings.kernels),
        {name: _group(sets[name], settings.kernels) for name in sorted(sets)},
        {
            name: {level: _score(runs, kernels, level) for level in LEVELS}
            for name, kernels in _ABLATION.items()
        },
        _calibration(runs),
        traces.unlabelled,
        len(traces.labels) - traces.found_labels,
    )


def _confidence(judged: Replay) -> float | None:
    flagged = [run.verdict for run, _ in judged.runs if run.verdict.state != "stable"]
    return max((STATES.index(one.state), one.confidence) for one in flagged)[1] if flagged else None


def _score(runs: Sequence[_Run], kernels: frozenset[Kernel], level: State) -> Score:
    return score([run.course for run in runs], [run.alarms[kernels, level] for run in runs])


def _group(runs: Sequence[_Run], kernels: frozenset[Kernel]) -> Group:
    courses, levels = [run.course for run in runs], {}
    for level in LEVELS:
        ours = _score(runs, kernels, level)
        caps = (
            fit(courses, ours.false_alarms.part) if ours.false_alarms else None
            for fit in (turn_cap, token_cap)
        )
        levels[level] = Level(
            ours, *(cap and FittedCap(cap.limit, score(courses, cap.alarms)) for cap in caps)
        )
    failed = sum(run.label.failed for run in courses)
    return Group(len(runs) - failed, failed, levels)


def _calibration(runs: Sequence[_Run]) -> list[Band]:
    all_failed = sum(run.course.label.failed for run in runs)
    all_solved = len(runs) - all_failed
    if not (all_solved and all_failed):
        return []
    members: dict[tuple[int, bool], list[float]] = defaultdict(list)
    for run in runs:
        if run.confidence is not None:
            members[bisect_right(_BANDS[1:-1], run.confidence), run.course.label.failed].append(
                run.confidence
            )
    bands = []
    for band, (low, high) in enumerate(pairwise(_BANDS)):
        solved, failed = members[band, False], members[band, True]
        if weight := len(solved) / all_solved + len(failed) / all_failed:
            stated = (sum(solved) / all_solved + sum(failed) / all_failed) / weight
            bands.append(Band(low, high, len(solved), len(failed), stated, len(failed) / all_failed / weight))
    return bands
