"""How often `compare` claims a difference between random halves of the runs, and finds a planted one.

Each row is 200 splits, so a rate near 5% is uncertain by about 3 points. The planted difference turns a tenth
of B's runs into retry storms. A pair is two random runs that are treated as one task.
"""

import random
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from harness import data_folder
from steadyspan import Settings
from steadyspan.analysis.labels import read_labels
from steadyspan.analysis.problems.problem import Problem
from steadyspan.analysis.report.compare import Trial, compare, read_side
from steadyspan.inputs.files import Inputs

SPLITS = 200


def main(data: Path) -> None:
    runs, problems = read_side(Inputs([data / "runs"]), Settings(), read_labels(data / "runs" / "labels.csv"))
    anonymous = [run._replace(task=None) for run in runs]
    print("| Split | Any difference claimed | May be worse | Too few tasks | Planted storms found ", end="")
    print("| Any problem's change claimed |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, split in (
        ("Random halves, tasks unknown", lambda chance: _halves(anonymous, chance)),
        ("Random halves, paired on the tasks that both get", lambda chance: _halves(runs, chance)),
        ("Each task's trials halved", lambda chance: _halves_of_tasks(runs, chance)),
        ("30 random runs a side", lambda chance: _halves(chance.sample(anonymous, 60), chance)),
        ("10 random pairs", lambda chance: _pairs(runs, 10, chance)),
        ("6 random pairs", lambda chance: _pairs(runs, 6, chance)),
        ("5 random pairs", lambda chance: _pairs(runs, 5, chance)),
    ):
        print("|", name, *(f"| {rate:.1%}" for rate in _rates(split, problems)), "|", flush=True)


def _rates(
    split: Callable[[random.Random], tuple[list[Trial], list[Trial]]], problems: list[Problem]
) -> tuple[float, ...]:
    claimed = doubted = too_few = found = changed = 0
    for seed in range(SPLITS):
        chance = random.Random(seed)
        a, b = split(chance)
        comparison = compare(a, b, problems=problems)
        findings = {measure.finding for measure in comparison.measures}
        changed += any(one.finding in ("new", "gone", "better", "worse") for one in comparison.problems)
        claimed += not findings.isdisjoint(("better", "worse"))
        doubted += "may be worse" in findings
        too_few += "too few tasks" in findings
        stormy = [
            run._replace(unstable=True, pattern="retry_storm") if chance.random() < 0.1 else run for run in b
        ]
        found += "retry_storm" in compare(a, stormy).regressions(0)
    return claimed / SPLITS, doubted / SPLITS, too_few / SPLITS, found / SPLITS, changed / SPLITS


def _halves(runs: list[Trial], chance: random.Random) -> tuple[list[Trial], list[Trial]]:
    shuffled = chance.sample(runs, len(runs))
    return shuffled[::2], shuffled[1::2]


def _pairs(runs: list[Trial], tasks: int, chance: random.Random) -> tuple[list[Trial], list[Trial]]:
    drawn = enumerate(chance.sample(runs, 2 * tasks))
    named = [run._replace(task=str(place // 2)) for place, run in drawn]
    return named[::2], named[1::2]


def _halves_of_tasks(runs: list[Trial], chance: random.Random) -> tuple[list[Trial], list[Trial]]:
    tasks = defaultdict(list)
    for run in runs:
        tasks[run.task].append(run)
    pairs = [_halves(group, chance) for group in tasks.values()]
    return [run for a, _ in pairs for run in a], [run for _, b in pairs for run in b]


if __name__ == "__main__":
    main(data_folder())
