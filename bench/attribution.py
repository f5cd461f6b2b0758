"""Fits the attributor's weights, and scores it by cross-validation on real and on planted failures.

It also times the attributor's share of a step.

The folds are five, split by task, and figures for real failures are the mean of five splits. The attributor
and the injector share no code and no marker, but they have one author.
"""

import math
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from harness import Row, data_folder, race, show
from steadyspan.analysis import load, terminal
from steadyspan.analysis.evaluation.blame import BlameScores
from steadyspan.analysis.inject.cases import Injector, distribution
from steadyspan.analysis.inject.transcript import successes
from steadyspan.analysis.labels import Label, read_labels
from steadyspan.attribution.candidates import Candidates, suspects
from steadyspan.attribution.features import TRUST, WEIGHTS
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Record
from steadyspan.inputs.files import Inputs
from steadyspan.kernels.candidates import FEATURES, LATE, WEIGHT_NAMES, Candidate
from steadyspan.runs.replay import JudgedStep, replay
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

FOLDS, SPLITS, CASES_PER_RUN = 5, 5, 3
# Where a fault is planted says nothing of where real runs go wrong, so only real failures fit these.
FROM_REAL = (
    "opens", "short", "calls", "follows_result", "takes_over", "claims", "guesses", "in_answer",
    "first_error", "own_fault", "last", "log_position",
)  # fmt: skip
# The data holds too few of these to fit them, so they are set by judgement.
FIXED = {"misreads": 1.5, "drops_instruction": 3.0, "leaves_task": 4.5}
# These only name the type of error. Fitted, they would rank a mended error above one that never was.
FIXED |= dict.fromkeys(("fails", "misuse", "passes_back"), 0.0)
# Fitted, these come out a little too low for an error that stays to outrank an earlier one that was mended.
FIXED |= {"unrecovered": 0.0, "stays_broken": 1.0}
FROM_BOTH = tuple(name for name in WEIGHT_NAMES if name not in FROM_REAL and name not in FIXED)
PLANTED_WEIGHT = 0.25  # Of a planted case, where a real one has 1.
REFITS = 3
SETTINGS = Settings()


class Case(NamedTuple):
    trace_id: int
    records: list[Record]
    label: Label
    features: np.ndarray  # A row for each turn.
    decisive: np.ndarray

    def fold(self, split: int) -> int:
        return zlib.crc32((self.label.task_id or "").encode() * (split + 1)) % FOLDS


def judge(trace_id: int, records: list[Record]) -> tuple[RunReport, list[JudgedStep]]:
    (judged,) = replay(SETTINGS, [(trace_id, records)])
    return judged.runs[0]


def feed(steps: list[JudgedStep], candidates: Candidates) -> Candidates:
    for _, record, step, agent, attributes, _ in steps:
        candidates.observe(step, record.span_id, record.parent_id, agent, attributes["steadyspan.turn"])
    return candidates


def read_traces(files: Sequence[Path]) -> list[tuple[int, list[Record]]]:
    with Inputs(files) as inputs, closing(load.Traces(inputs, Reader(SETTINGS))) as traces:
        return [trace for judged in traces.replays(SETTINGS) for trace in judged.traces]


def log_position(turn: Candidate) -> float:
    """As `score_of` in ckernels/agent/candidates.c has it."""
    return 0 if "stays_broken" in turn.features else math.log(min(turn.position, LATE))


def read_cases(traces: Sequence[Path], labels_file: Path) -> list[Case]:
    labels, cases = read_labels(labels_file), []
    for trace_id, records in read_traces(traces):
        turns = feed(judge(trace_id, records)[1], Candidates(slots=len(records) + 8)).turns()
        right = {int(span_id, 16) for span_id in labels[trace_id].columns["span_ids"].split()}
        features = [[*(name in t.features for name in FEATURES), log_position(t)] for t in turns]
        decisive = [not right.isdisjoint((turn.span_id, turn.call_span_id)) for turn in turns]
        cases.append(Case(trace_id, records, labels[trace_id], np.array(features), np.array(decisive)))
    return cases


def real_cases(data: Path) -> list[Case]:
    return read_cases(sorted(data.glob("blame/*.zst")), data / "blame/labels.csv")


def planted_cases(data: Path) -> list[Case]:
    with tempfile.TemporaryDirectory() as folder, Inputs(sorted(data.glob("runs/*.zst"))) as inputs:
        traces, labels = Path(folder, "cases.jsonl"), Path(folder, "labels.csv")
        injector, solved = (
            Injector(distribution(()), seed=1),
            successes(inputs, SETTINGS, read_labels(data / "runs/labels.csv")),
        )
        injector.write(injector.cases(solved, CASES_PER_RUN), traces, labels)
        return read_cases([traces], labels)


def regress(
    weighted: list[tuple[Case, float]], names: Sequence[str], known: dict[str, float], ridge: float
) -> dict:
    """Conditional logistic regression by Newton's method: which of a run's turns is the decisive one."""
    cases, counts = zip(*((case, count) for case, count in weighted if case.decisive.any()), strict=True)
    everything, sizes = np.vstack([case.features for case in cases]), [len(case.features) for case in cases]
    x, offset = (
        everything[:, [WEIGHT_NAMES.index(name) for name in names]],
        everything @ [0 if name in names else known.get(name, 0) for name in WEIGHT_NAMES],
    )
    target = np.concatenate([case.decisive / case.decisive.sum() for case in cases])
    starts, count = np.cumsum([0, *sizes[:-1]]), np.repeat(counts, sizes)
    weights = np.zeros(len(names))
    for _ in range(15):
        odds = np.exp(x @ weights + offset)
        chance = odds / np.repeat(np.add.reduceat(odds, starts), sizes)
        means = np.add.reduceat(x * chance[:, None], starts)
        curvature = (x.T * chance * count) @ x - (means.T * counts) @ means + ridge * np.eye(len(names))
        step = np.linalg.solve(curvature, x.T @ ((target - chance) * count) - ridge * weights)
        weights += step / max(1, abs(step).max() / 2)
        if abs(step).max() < 0.01:
            break
    return known | dict(zip(names, weights.round(2).tolist(), strict=True))


def visibility(case: Case, weights: dict[str, float]) -> float:
    """The chance that the features explain a label, if half of all labels have nothing to do with them."""
    odds = np.exp(case.features @ [weights.get(name, 0) for name in WEIGHT_NAMES])
    by_features = odds[case.decisive].mean() / odds.sum()
    return by_features / (by_features + 1 / len(odds))


def fit(real: list[Case], planted: list[Case]) -> dict[str, float]:
    real = [case for case in real if case.decisive.any()]
    weighted = [(case, 1.0) for case in real]
    known = regress(weighted, FROM_REAL, FIXED, ridge=4)
    # Many decisive steps show nothing that a rule could see. At full weight they blur what the others teach.
    # The weight of position stays, or it would grow until an idle first turn outranks a late fault.
    names = [name for name in FROM_REAL if name != "log_position"]
    for _ in range(REFITS):
        counts = np.array([visibility(case, known) for case in real])
        known = regress([*zip(real, counts / counts.mean(), strict=True)], names, known, ridge=4)
    return regress(weighted + [(case, PLANTED_WEIGHT) for case in planted], FROM_BOTH, known, ridge=0.3)


def cross_validate(real: list[Case], planted: list[Case]) -> None:
    """The engine judges each run with weights fitted on other tasks, once for each split into folds.

    Then it judges each set of real failures with weights fitted on the other sets.
    """
    labels = {case.trace_id: case.label for case in real + planted}
    scores = defaultdict(lambda: BlameScores(labels))
    claims = defaultdict(list)
    for split in range(SPLITS):
        for fold in range(FOLDS):
            Candidates.weigh(
                fit(*([case for case in cases if case.fold(split) != fold] for cases in (real, planted)))
            )
            for kind, cases in (("real", real), ("planted", [] if split else planted)):  # These are many.
                for case in (case for case in cases if case.fold(split) == fold):
                    run, steps = judge(case.trace_id, case.records)
                    group = case.label.columns.get("error_type", case.label.set)
                    for key in (kind, f"{kind}, split {split + 1}", f"{kind}: {group}"):
                        scores[key].add(run, steps)
                    first = suspects(run.verdict, run.candidates)[0]
                    claims[kind].append(
                        (first.confidence, first.suspect.span_id in case.label.columns["span_ids"])
                    )
    for left_out in sorted({case.label.set for case in real}):
        unseen = [case for case in real if case.label.set == left_out]
        tasks = {case.label.task_id for case in unseen}  # Other sets have some of these too.
        Candidates.weigh(fit([case for case in real if case.label.task_id not in tasks], planted))
        for case in unseen:
            for key in "set left out", f"set left out: {left_out}":
                scores[key].add(*judge(case.trace_id, case.records))
    console = terminal.console()
    for kind in ("real", "planted"):
        console.print(f"\n{kind.capitalize()} failures, each counted once for each split")
        scores.pop(kind).show(console)
        ranked = sorted(claims[kind])
        for third in (ranked[len(ranked) * n // 3 : len(ranked) * (n + 1) // 3] for n in range(3)):
            console.print(
                "Mean confidence {:.0%}: right {:.0%}".format(*map(fmean, zip(*third, strict=True)))
            )
    for key in sorted(scores):
        measures = scores[key].to_dict()["steadyspan"]["all"]
        shares = "".join(f"   {name} {measures[name]:6.1%}" for name in ("who", "step", "top_three"))
        console.print(f"{key:42}{measures['runs']:6,} runs{shares}", soft_wrap=True)
    claimed, right = map(fmean, zip(*claims["real"], strict=True))
    console.print(f"\nWEIGHTS = {fit(real, planted)}\nTRUST = {min(1, TRUST * right / claimed):.2f}")
    Candidates.weigh(WEIGHTS)


def rows(data: Path) -> Iterator[Row]:
    traces = read_traces([data / "runs/swebench-mini.jsonl.zst"])[:100]
    judged = [judge(*trace)[1] for trace in traces]
    times = race(
        lambda: [feed(steps, Candidates()) for steps in judged],
        lambda: list(replay(SETTINGS, traces)),
        units=sum(map(len, judged)),
    )
    yield Row("attribution", "a step of a coding run", "the whole engine, this included", *times)


if __name__ == "__main__":
    cross_validate(real_cases(data_folder()), planted_cases(data_folder()))
    show(rows(data_folder()))
