"""Scores `unstable` against labelled stretches and against outcomes, and fits the confidence to the outcomes.

Runs whose trace id ends in 0 to 4 were set aside while the rules were chosen, and are also scored apart.
"""

import csv
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from msgspec.structs import astuple

from harness import data_folder
from steadyspan import Settings
from steadyspan.analysis import load
from steadyspan.analysis.evaluation.stuck import score_stuck
from steadyspan.analysis.labels import Label, read_labels
from steadyspan.inputs.files import Inputs
from steadyspan.patterns.diagnose import MOST_ENERGY
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport

Row = dict[str, str]
Judged = dict[str, tuple[RunReport, list[JudgedStep]]]  # By hex trace id.


def judge(*paths: Path) -> Judged:
    found = load.runs(Inputs([str(path) for path in paths]), Settings())
    return {f"{run.trace_id:032x}": (run, steps) for run, steps in found}


def rows(*paths: Path) -> list[Row]:
    return [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]


def share(items: Iterable[bool]) -> str:
    found = list(items)
    return f"{sum(found) / len(found):.1%} ({sum(found)}/{len(found)})" if found else "-"


def score_stretches(
    labels: dict[int, Label], judged: Judged, parts: dict[str, Callable[[str], bool]]
) -> None:
    print("| Labelled runs | Precision | Recall | Right pattern and tool |\n|---|--:|--:|--:|")
    for name, holds in parts.items():
        pairs = [
            (label, judged[f"{run:032x}"][0].verdict) for run, label in labels.items() if holds(f"{run:032x}")
        ]
        found = score_stuck([(label, verdict.state == "unstable", verdict) for label, verdict in pairs])
        print("|", name, *(f"| {one.value:.1%} ({one.part}/{one.whole})" for one in astuple(found)), "|")


def score_outcomes(labels: list[Row], judged: Judged) -> None:
    sets = defaultdict(list)
    for row in labels:
        sets[row["set"]].append(row)
    print("\n| Set | Solved, unstable | Failed, unstable | Solved, warning | Solved, drift at any step |")
    print("|---|--:|--:|--:|--:|")
    for name, members in [*sorted(sets.items()), ("All", labels)]:
        solved = [judged[row["trace_id"]] for row in members if row["outcome"] != "failure"]
        failed = [judged[row["trace_id"]] for row in members if row["outcome"] == "failure"]
        cells = (
            share(run.verdict.state == "unstable" for run, _ in solved),
            share(run.verdict.state == "unstable" for run, _ in failed),
            share(run.verdict.state == "warning" for run, _ in solved),
            share(
                any(step.attributes.get("steadyspan.pattern") == "policy_drift" for step in steps)
                for _, steps in solved
            ),
        )
        print(f"| {name} | {' | '.join(cells)} |")


def fit_confidence(labels: list[Row], judged: Judged) -> None:
    """A logistic fit over the flagged runs, weighted as if half of all runs failed."""
    totals, points = Counter(row["outcome"] == "failure" for row in labels), []
    for row in labels:
        (run, steps), failed = judged[row["trace_id"]], row["outcome"] == "failure"
        if run.verdict.state != "stable":
            peak = max(float(step.attributes.get("steadyspan.energy", 0)) for step in steps)  # type: ignore[arg-type]
            points.append((1, np.log1p(np.clip(peak, 9, MOST_ENERGY)), failed, 1 / totals[failed]))
    table, fitted = np.array(points), np.zeros(2)
    inputs, fails, weights = table[:, :2], table[:, 2], table[:, 3]
    for _ in range(25):
        chance = 1 / (1 + np.exp(-inputs @ fitted))
        curvature = inputs.T * weights * chance * (1 - chance) @ inputs
        fitted += np.linalg.solve(curvature, inputs.T @ (weights * (fails - chance)))
    print("\nConfidence: intercept {:.2f}, slope {:.2f}".format(*fitted))


def score_scenarios(folder: Path) -> None:
    expected, wrong = json.loads((folder / "expected.json").read_text()), []
    for name, case in expected.items():
        verdicts = [run.verdict for run, _ in judge(folder / f"{name}.jsonl.zst").values()]
        alarms = {verdict.pattern for verdict in verdicts if verdict.state == "unstable"}
        if not alarms.issubset(case["unstable_as"]) or bool(alarms) != bool(case["unstable_as"]):
            wrong.append(name)
    print(f"\nScenarios right: {len(expected) - len(wrong)} of {len(expected)}", *wrong)


def main() -> None:
    data = data_folder()
    folders = data / "runs", data / "recent"
    judged = judge(*(file for folder in folders for file in folder.glob("*.zst")))
    parts: dict[str, Callable[[str], bool]] = {
        "Used to choose the rules": lambda trace_id: trace_id[-1] > "4",
        "Set aside": lambda trace_id: trace_id[-1] <= "4",
        "All": lambda trace_id: True,
    }
    score_stretches(read_labels(data / "labels/stuck.csv", column="label"), judged, parts)
    outcomes = rows(*(folder / "labels.csv" for folder in folders))
    score_outcomes(outcomes, judged)
    fit_confidence(outcomes, judged)
    score_scenarios(data / "scenarios")


if __name__ == "__main__":
    main()
