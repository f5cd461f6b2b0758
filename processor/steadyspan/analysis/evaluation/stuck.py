"""Scores alarms against labels that say which runs were stuck."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Final, NamedTuple

from msgspec import Struct

from steadyspan.analysis.evaluation.labelled import LEVELS, Labelled
from steadyspan.analysis.evaluation.scores import Share, three_shares
from steadyspan.analysis.labels import Label, folded
from steadyspan.runs.replay import Replay
from steadyspan.settings import Settings
from steadyspan.verdict import STATES, State, Verdict

_PATTERNS_OF_KIND: Final = {
    "failing": ("retry_storm",),
    "repeating": ("tool_loop",),
    "talking": ("output_loop", "delegation_loop"),
}  # Any other kind is a pattern's own name.


class StuckScore(Struct):
    """None where there is nothing to take a share of."""

    precision: Share | None
    recall: Share | None
    named: Share | None  # Of the true alarms whose label has a kind or a tool: those that have it right.


class StuckGroup(Struct):
    working: int
    stuck: int
    levels: dict[State, StuckScore]


class StuckEvaluation(Struct):
    all: StuckGroup
    sets: dict[str, StuckGroup]
    false_alarms: list[str]  # Trace ids, with `unstable` as the alarm.
    missed: list[str]
    runs_without_label: int
    labels_without_run: int


class _Run(NamedTuple):
    label: Label
    trace_id: str
    verdict: Verdict


def evaluate_stuck(traces: Labelled, settings: Settings) -> StuckEvaluation:
    """A label's `failed` says that its run was stuck."""
    runs = list(traces.reduced(settings, _run))
    sets: dict[str, list[_Run]] = defaultdict(list)
    for run in runs:
        if run.label.set:
            sets[run.label.set].append(run)
    wrong = [run for run in runs if run.label.failed != (run.verdict.state == "unstable")]
    return StuckEvaluation(
        _group(runs),
        {name: _group(sets[name]) for name in sorted(sets)},
        [run.trace_id for run in wrong if not run.label.failed],
        [run.trace_id for run in wrong if run.label.failed],
        traces.unlabelled,
        len(traces.labels) - traces.found_labels,
    )


def _run(label: Label, judged: Replay) -> _Run:
    verdicts = (run.verdict for run, _ in judged.runs)
    worst = max(verdicts, key=lambda verdict: STATES.index(verdict.state), default=Verdict())
    return _Run(label, f"{judged.traces[-1][0]:032x}", worst)


def score_stuck(runs: Sequence[tuple[Label, bool, Verdict | None]]) -> StuckScore:
    """Each run has its label, whether it raised an alarm, and any verdict that names the trouble."""
    rows: list[tuple[Label, Sequence[float]]] = []
    for label, flagged, verdict in runs:
        is_true = flagged and label.failed
        right = _is_named_right(label, verdict) if is_true and verdict else None
        rows.append((label, (is_true, is_true, bool(right), flagged, label.failed, right is not None)))
    return StuckScore(*three_shares(rows))


def _group(runs: Sequence[_Run]) -> StuckGroup:
    stuck, levels = sum(run.label.failed for run in runs), {}
    for level in LEVELS:
        alarming = STATES[STATES.index(level) :]
        levels[level] = score_stuck([(run.label, run.verdict.state in alarming, run.verdict) for run in runs])
    return StuckGroup(len(runs) - stuck, stuck, levels)


def _is_named_right(label: Label, verdict: Verdict) -> bool | None:
    """None if the label names neither a kind nor a tool."""
    kind, tool = (folded(label.columns.get(column, "")) for column in ("kind", "tool"))
    if not (kind or tool):
        return None
    suspected = folded(verdict.suspect.tool or "") if verdict.suspect else ""
    return (not kind or verdict.pattern in _PATTERNS_OF_KIND.get(kind, (kind,))) and tool in ("", suspected)
