"""Fits budgets of turns or tokens that catch the failed runs which no pattern does."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Final, NamedTuple

from msgspec.structs import replace

from steadyspan.analysis.evaluation.labelled import Labelled, first_alarm
from steadyspan.analysis.labels import Label
from steadyspan.dialects.step import MODEL
from steadyspan.runs.replay import Replay
from steadyspan.settings import MAX_ENERGY, Settings

_RISK: Final = 0.05  # No cap rests on so few solved runs that more new ones than this would pass it.


class Budget(NamedTuple):
    agent: str | None  # None for the whole run.
    setting: str


class Fit(NamedTuple):
    settings: Settings
    caps: dict[Budget, int]
    caught: int
    false_alarms: int


class _Run(NamedTuple):
    failed: bool
    is_flagged: bool
    sizes: dict[Budget, int]


def fit_caps(traces: Labelled, settings: Settings, allowed: int) -> Fit:
    """What catches the most failed runs with `allowed` false alarms: the patterns, caps, or both.

    Caps take false alarms from the patterns, so higher thresholds are tried too. The first of equals wins.
    """
    energy, fits = settings.unstable_energy, list[Fit]()
    for threshold in sorted({energy, min(2 * energy, MAX_ENERGY), MAX_ENERGY}):
        tried = replace(settings, unstable_energy=threshold)
        runs = _judged(traces, tried)
        fits.append(_fit(tried, {}, runs))
        everything = list(dict.fromkeys(budget for run in runs for budget in run.sizes))
        choices = [everything, *([budget] for budget in everything if budget.agent is None)]
        estimates = [_greedy(runs, budgets, allowed) for budgets in choices]
        for caught, caps in sorted(estimates, key=lambda estimate: (-estimate[0], len(estimate[1]))):
            if caught > max(fit.caught for fit in fits):  # Sizes are upper bounds, so only judging tells.
                capped = _with_caps(tried, caps)
                fits.append(_fit(capped, caps, _judged(traces, capped)))
    return max(fits, key=lambda fit: fit.caught)


def _fit(settings: Settings, caps: dict[Budget, int], runs: list[_Run]) -> Fit:
    flagged = Counter(run.failed for run in runs if run.is_flagged)
    return Fit(settings, caps, flagged[True], flagged[False])


def _judged(traces: Labelled, settings: Settings) -> list[_Run]:
    def reduce(label: Label, judged: Replay) -> _Run:
        return _Run(label.failed, first_alarm(judged, "unstable") is not None, _sizes(judged))

    return list(traces.reduced(settings, reduce))


def _sizes(judged: Replay) -> dict[Budget, int]:
    """The most that any of its runs used of each budget. An agent's tokens are those of all its sequences."""
    sizes: dict[Budget, int] = defaultdict(int)
    for run, steps in judged.runs:
        used = Counter({Budget(None, "turn_budget"): run.verdict.turns})
        used[Budget(None, "token_budget")] = run.verdict.input_tokens + run.verdict.output_tokens
        for _, _, step, agent, attributes, _ in steps:
            if agent and step.kind == MODEL and isinstance(turn := attributes["steadyspan.turn"], int):
                used[Budget(agent, "turn_budget")] = max(used[Budget(agent, "turn_budget")], turn)
                used[Budget(agent, "token_budget")] += step.input_tokens + step.output_tokens
        for budget, size in used.items():
            sizes[budget] = max(sizes[budget], size)
    return sizes


def _greedy(runs: list[_Run], budgets: Iterable[Budget], allowed: int) -> tuple[int, dict[Budget, int]]:
    """The catch and the caps. It adds or lowers the cap that catches the most for its cost, while it can.

    A cap costs its false alarms. Each after the first costs one more, as a new run may be the longest yet.
    """
    flagged, caps = {index for index, run in enumerate(runs) if run.is_flagged}, dict[Budget, int]()
    spare = max(0, allowed - sum(not runs[index].failed for index in flagged))
    solved = Counter(budget for run in runs if not run.failed for budget, size in run.sizes.items() if size)
    budgets = [budget for budget in budgets if (solved[budget] + 1) * _RISK >= 1]
    while True:
        options = [
            (caught / (cost + 1), budget, limit, cost)
            for budget in budgets
            for limit, caught, false_alarms in _limits(runs, flagged, budget, spare)
            if caught and (cost := false_alarms + (bool(caps) and budget not in caps)) <= spare
        ]
        if not options:
            return sum(runs[index].failed for index in flagged), caps
        _, budget, caps[budget], cost = max(options, key=lambda option: option[0])
        spare -= cost
        flagged |= {index for index, run in enumerate(runs) if run.sizes.get(budget, 0) > caps[budget]}


def _limits(runs: list[_Run], flagged: set[int], budget: Budget, most: int) -> Iterator[tuple[int, int, int]]:
    """The sizes of the longest solved runs, each with the further failed and solved runs that pass it."""
    others = (run for index, run in enumerate(runs) if index not in flagged and run.sizes.get(budget))
    passed = Counter[bool]()
    # Of equal sizes the solved run comes first, as a run at the limit does not pass it.
    for run in sorted(others, key=lambda run: (-run.sizes[budget], run.failed)):
        if passed[False] > most:
            return
        if not run.failed:
            yield run.sizes[budget], passed[True], passed[False]
        passed[run.failed] += 1


def _with_caps(settings: Settings, caps: dict[Budget, int]) -> Settings:
    for (agent, setting), limit in caps.items():
        if agent is None:
            settings = replace(settings, **{setting: limit})
        else:
            own = settings.agents.get(agent, {}) | {setting: limit}
            settings = replace(settings, agents=settings.agents | {agent: own})
    return settings
