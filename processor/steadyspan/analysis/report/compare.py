"""Did a change help? Compares two sets of runs."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct

from steadyspan.analysis import load
from steadyspan.analysis.bootstrap import Table, can_tell, differences, fewest_units
from steadyspan.analysis.labels import Label, folded
from steadyspan.analysis.traces import of_run
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.settings import Settings

Finding: TypeAlias = Literal[
    "better", "worse", "may be worse", "within noise", "no clear change", "too few tasks"
]


class Trial(NamedTuple):
    """What is compared of one run."""

    task: str | None
    unstable: bool
    pattern: str
    tokens: int | None
    wasted_tokens: int | None
    succeeded: bool | None


class Measure(Struct):
    name: str
    is_rate: bool
    a: float
    b: float
    difference: float
    low: float
    high: float
    noise: float | None  # Two reruns of one system seldom differ by more. None without repeated trials.
    finding: Finding


class Comparison(Struct):
    runs_a: int
    runs_b: int
    paired_tasks: int  # 0 if the comparison is not paired.
    runs_left_out: int  # Their tasks were not run on the other side.
    error_rate: float
    measures: list[Measure]
    warnings: list[str]  # Why the lack of a `worse` may not mean that all is well.

    def regressions(self, tolerance: float, finding: Finding = "worse") -> list[str]:
        """The measures with this finding that differ by more than this share of their value in A."""
        return [m.name for m in self.measures if m.finding == finding and abs(m.difference) > tolerance * m.a]


def trials(
    inputs: Inputs, settings: Settings, labels: Mapping[int, Label], task_attribute: str | None = None
) -> list[Trial]:
    """The runs in `inputs`. Without labels, a run succeeded unless its root says that it failed."""
    tasks = {trace_id: label.task_id for trace_id, label in labels.items()}
    if task_attribute:
        named = {
            int.from_bytes(span.trace_id): str(task)
            for span in inputs.spans()
            if (task := span.attributes.get(task_attribute, (span.resource or {}).get(task_attribute)))
            is not None
        }
        if not named:
            raise InputError(f"no span in {inputs} has the attribute `{task_attribute}`")
        tasks |= named
    found = []
    for run, steps in load.runs(inputs, settings, labels):
        verdict, task = run.verdict, folded(of_run(tasks, run, steps) or "") or None
        tokens = verdict.input_tokens + verdict.output_tokens or None
        wasted = tokens and verdict.wasted_tokens
        known = of_run(labels, run, steps) is not None if labels else run.root_id is not None
        succeeded = not run.failed if known else None
        found.append(Trial(task, verdict.state == "unstable", verdict.pattern, tokens, wasted, succeeded))
    if not found:
        raise InputError(f"{inputs} holds no agent runs")
    return found


def compare(a: Sequence[Trial], b: Sequence[Trial], error_rate: float = 0.05) -> Comparison:
    """B against A. Every task weighs the same, however often it was tried."""
    patterns = sorted({trial.pattern for trial in (*a, *b)} - {"healthy"})
    names = ["success", "unstable", *patterns, "tokens", "wasted_tokens"]
    sides = [_by_task(side, patterns) for side in (a, b)]
    shared = sorted(task for task in sides[0].keys() & sides[1].keys() if isinstance(task, str))
    matched = sum(len(side[task]) for side in sides for task in shared)
    # Pairing sets aside the tasks that only one side ran, which must not be most of the evidence.
    paired = 2 * matched >= len(a) + len(b)
    groups = [[side[task] for task in shared] if paired else list(side.values()) for side in sides]
    means_a, means_b = (np.array([_known_mean(group) for group in side]) for side in groups)
    if paired:
        unknown = np.isnan(means_a + means_b)
        means_a[unknown] = means_b[unknown] = np.nan
    level_a, level_b = _known_mean(means_a), _known_mean(means_b)
    shown = ~np.isnan(level_a + level_b)
    shown[2:-2] &= (level_a + level_b)[2:-2] > 0  # A pattern may occur only in runs that were left out.
    # Where nothing is known to have failed, "100% success" would only mislead.
    shown[0] &= any(trial.succeeded is False for trial in (*a, *b))
    result = differences(means_a[:, shown], means_b[:, shown], paired=paired, error_rate=error_rate)
    noises = _noise(groups, error_rate)
    measures = []
    for column, change, low, high, real, likely in zip(np.flatnonzero(shown), *result, strict=True):
        name, noise = names[column], None if math.isnan(noises[column]) else float(noises[column])
        known_a, known_b = (int(np.sum(~np.isnan(side[:, column]))) for side in (means_a, means_b))
        is_better, is_rate = (change > 0) == (name == "success"), "tokens" not in name
        finding: Finding = "no clear change"
        if real:
            finding = "better" if is_better else "worse"
        elif not can_tell(known_a, known_b, paired=paired, error_rate=error_rate):
            finding = "too few tasks"
        elif noise is not None and abs(change) <= noise:
            finding = "within noise"
        elif likely and not is_better:
            finding = "may be worse"
        if is_rate:
            low, high = max(low, -1), min(high, 1)
        before, after, change, low, high = map(float, (level_a[column], level_b[column], change, low, high))
        measures.append(Measure(name, is_rate, before, after, change, low, high, noise, finding))
    left_out = len(a) + len(b) - matched if paired else 0
    warnings = list(_warnings(measures, paired, error_rate))
    return Comparison(len(a), len(b), len(shared) if paired else 0, left_out, error_rate, measures, warnings)


def _warnings(measures: Sequence[Measure], paired: bool, error_rate: float) -> Iterator[str]:
    if names := [m.name for m in measures if m.finding == "too few tasks"]:
        yield (
            f"Too few tasks to tell whether B differs on {', '.join(names)}, however large the change. "
            f"Run at least {fewest_units(paired=paired, error_rate=error_rate)} tasks on each side, "
            "with those measures known."
        )
    if names := [m.name for m in measures if m.finding == "may be worse"]:
        yield f"B looks worse on {', '.join(names)}, but it takes more tasks to rule out chance."


def _by_task(side: Iterable[Trial], patterns: Sequence[str]) -> dict[Hashable, Table]:
    """A table of trials for each task. A run of no known task is a task of its own."""
    rows = defaultdict(list)
    for position, trial in enumerate(side):
        has = (trial.pattern == pattern for pattern in patterns)
        row = (trial.succeeded, trial.unstable, *has, trial.tokens, trial.wasted_tokens)
        rows[trial.task or position].append(row)
    return {task: np.array(table, dtype=np.float64) for task, table in rows.items()}


def _known_mean(table: Table) -> Table:
    with np.errstate(invalid="ignore"):
        mean: Table = np.nansum(table, axis=0) / np.sum(~np.isnan(table), axis=0)
    return mean


def _noise(sides: Sequence[Sequence[Table]], error_rate: float) -> Table:
    """How far the difference strays by chance alone, from the spread among one side's trials of one task."""
    squares = sum(np.nansum((group - _known_mean(group)) ** 2, axis=0) for side in sides for group in side)
    counts = [np.array([np.sum(~np.isnan(group), axis=0) for group in side]) for side in sides]
    with np.errstate(invalid="ignore", divide="ignore"):
        variance = squares / sum(np.maximum(side - 1, 0).sum(axis=0) for side in counts)
        weight = sum(np.where(n > 0, 1 / n, 0).sum(axis=0) / np.sum(n > 0, axis=0) ** 2 for n in counts)
    noise: Table = NormalDist().inv_cdf(1 - error_rate / 2) * np.sqrt(variance * weight)
    return noise
