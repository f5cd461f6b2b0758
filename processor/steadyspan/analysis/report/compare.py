"""Did a change help? Compares two sets of runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
from msgspec import Struct, structs

from steadyspan.analysis.bootstrap import Table, can_tell, differences, fewest_units
from steadyspan.analysis.labels import Label, folded
from steadyspan.analysis.problems.problem import Key, Problem
from steadyspan.analysis.report.survey import Survey, has_failed
from steadyspan.analysis.traces import of_run
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.inputs.raw import RawSpan
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

Finding: TypeAlias = Literal[
    "better", "worse", "may be worse", "within noise", "no clear change", "too few tasks"
]
Change: TypeAlias = Literal["new", "worse", "better", "gone", "no clear change", "too few tasks"]

MAX_PROBLEMS = 50  # Each one that is tested makes a change in the others harder to find.


class Trial(NamedTuple):
    """What is compared of one run."""

    task: str | None
    unstable: bool
    pattern: str
    tokens: int | None
    wasted_tokens: int | None
    succeeded: bool | None
    problems: frozenset[Key] = frozenset()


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


class ProblemChange(Struct):
    """How the share of runs with a problem changed."""

    problem: Problem  # As B's report has it, or else A's.
    runs_a: int
    runs_b: int
    a: float
    b: float
    difference: float
    low: float
    high: float
    finding: Change

    def to_dict(self) -> dict[str, Any]:
        figures, described = structs.asdict(self), self.problem.to_dict()
        del figures["problem"]
        names = ("title", *Key._fields, "message", "suggestion", "example")
        return {name: described[name] for name in names if name in described} | figures


class Comparison(Struct):
    runs_a: int
    runs_b: int
    paired_tasks: int  # 0 if the comparison is not paired.
    runs_left_out: int  # Their tasks were not run on the other side.
    error_rate: float
    measures: list[Measure]
    warnings: list[str]  # Why the lack of a `worse` may not mean that all is well.
    problems: list[ProblemChange]  # Those that changed come first.

    def regressions(self, tolerance: float, finding: Finding = "worse") -> list[str]:
        """The measures with this finding that differ by more than this share of their value in A."""
        return [m.name for m in self.measures if m.finding == finding and abs(m.difference) > tolerance * m.a]


def read_side(
    inputs: Inputs,
    settings: Settings,
    labels: Mapping[int, Label],
    task_attribute: str | None = None,
    *,
    content: bool = False,
) -> tuple[list[Trial], list[Problem]]:
    """The runs in `inputs`, and their problems. Without labels, a run's root says whether it failed."""
    tasks = {trace_id: label.task_id for trace_id, label in labels.items()}
    if task_attribute:

        def names_in(spans: Iterable[RawSpan]) -> dict[int, str]:
            return {
                int.from_bytes(span.trace_id): str(task)
                for span in spans
                if (task := span.attributes.get(task_attribute, (span.resource or {}).get(task_attribute)))
                is not None
            }

        named = {trace_id: task for found in inputs.read(names_in) for trace_id, task in found.items()}
        if not named:
            raise InputError(f"no span in {inputs} has the attribute `{task_attribute}`")
        tasks |= named

    def trial(_: object, run: RunReport, steps: list[JudgedStep], charges: Iterable[Key]) -> Trial:
        verdict, task = run.verdict, folded(of_run(tasks, run, steps) or "") or None
        tokens = verdict.input_tokens + verdict.output_tokens or None
        wasted = tokens and verdict.wasted_tokens
        succeeded = None if (failed := has_failed(run, steps, labels)) is None else not failed
        unstable, problems = verdict.state == "unstable", frozenset(key.listed for key in charges)
        return Trial(task, unstable, verdict.pattern, tokens, wasted, succeeded, problems)

    survey = Survey(inputs, settings, labels, content=content)
    found = [one for _, one in survey.with_more(trial)]
    if not found:
        raise InputError(f"{inputs} holds no agent runs")
    return found, survey.summary.problems


def compare(
    a: Sequence[Trial], b: Sequence[Trial], error_rate: float = 0.05, problems: Iterable[Problem] = ()
) -> Comparison:
    """B against A. Every task weighs the same, however often it was tried. `problems` are A's, then B's."""
    patterns = sorted({trial.pattern for trial in (*a, *b)} - {"healthy"})
    names = ["success", "unstable", *patterns, "tokens", "wasted_tokens"]
    groups, paired = _by_task(a, b)
    tables = [[_table(group, patterns) for group in side] for side in groups]
    means_a, means_b = (np.array([_known_mean(group) for group in side]) for side in tables)
    if paired:
        unknown = np.isnan(means_a + means_b)
        means_a[unknown] = means_b[unknown] = np.nan
    level_a, level_b = _known_mean(means_a), _known_mean(means_b)
    shown = ~np.isnan(level_a + level_b)
    shown[2:-2] &= (level_a + level_b)[2:-2] > 0  # A pattern may occur only in runs that were left out.
    # Where nothing is known to have failed, "100% success" would only mislead.
    shown[0] &= any(trial.succeeded is False for trial in (*a, *b))
    result = differences(means_a[:, shown], means_b[:, shown], paired=paired, error_rate=error_rate)
    noises = _noise(tables, error_rate)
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
    left_out = len(a) + len(b) - sum(len(group) for side in groups for group in side)
    warnings = list(_warnings(measures, paired, error_rate))
    changes = _problem_changes(a, b, {problem.key: problem for problem in problems}, error_rate)
    tasks = len(groups[0]) if paired else 0
    return Comparison(len(a), len(b), tasks, left_out, error_rate, measures, warnings, changes)


def _problem_changes(
    a: Sequence[Trial], b: Sequence[Trial], problems: Mapping[Key, Problem], error_rate: float
) -> list[ProblemChange]:
    in_a, in_b = (Counter(key for trial in side for key in trial.problems) for side in (a, b))
    # The choice must not depend on which side has more, or chance would pick what it then confirms.
    keys = sorted(problems, key=lambda key: (-in_a[key] - in_b[key], repr(key)))[:MAX_PROBLEMS]
    if not keys:
        return []
    groups, paired = _by_task(a, b)
    shares_a, shares_b = (
        np.array([np.mean([[key in t.problems for key in keys] for t in group], axis=0) for group in side])
        for side in groups
    )
    result = differences(shares_a, shares_b, paired=paired, error_rate=error_rate)
    is_enough = can_tell(len(shares_a), len(shares_b), paired=paired, error_rate=error_rate)
    changes = []
    for key, before, after, change, low, high, real, _ in zip(
        keys, shares_a.mean(axis=0), shares_b.mean(axis=0), *result, strict=True
    ):
        finding: Change = "no clear change" if is_enough else "too few tasks"
        if real and change > 0:
            finding = "worse" if in_a[key] else "new"
        elif real:
            finding = "better" if in_b[key] else "gone"
        figures = float(before), float(after), float(change), max(float(low), -1), min(float(high), 1)
        changes.append(ProblemChange(problems[key], in_a[key], in_b[key], *figures, finding))
    return sorted(changes, key=lambda one: (get_args(Change).index(one.finding), -abs(one.difference)))


def _warnings(measures: Sequence[Measure], paired: bool, error_rate: float) -> Iterator[str]:
    if names := [m.name for m in measures if m.finding == "too few tasks"]:
        yield (
            f"Too few tasks to tell whether B differs on {', '.join(names)}, however large the change. "
            f"Run at least {fewest_units(paired=paired, error_rate=error_rate)} tasks on each side, "
            "with those measures known."
        )
    if names := [m.name for m in measures if m.finding == "may be worse"]:
        yield f"B looks worse on {', '.join(names)}, but it takes more tasks to rule out chance."


def _by_task(a: Sequence[Trial], b: Sequence[Trial]) -> tuple[list[list[list[Trial]]], bool]:
    """Each side's trials by task, and whether the tasks are paired. A run of no known task is its own."""
    sides: list[dict[Hashable, list[Trial]]] = [defaultdict(list), defaultdict(list)]
    for side, trials in zip(sides, (a, b), strict=True):
        for position, trial in enumerate(trials):
            side[trial.task or position].append(trial)
    shared = sorted(task for task in sides[0].keys() & sides[1].keys() if isinstance(task, str))
    # Pairing sets aside the tasks that only one side ran, which must not be most of the evidence.
    paired = 2 * sum(len(side[task]) for side in sides for task in shared) >= len(a) + len(b)
    return [[side[task] for task in shared] if paired else list(side.values()) for side in sides], paired


def _table(trials: Iterable[Trial], patterns: Sequence[str]) -> Table:
    rows = [
        (t.succeeded, t.unstable, *(t.pattern == pattern for pattern in patterns), t.tokens, t.wasted_tokens)
        for t in trials
    ]
    return np.array(rows, dtype=np.float64)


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
