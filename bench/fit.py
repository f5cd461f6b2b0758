"""Fits the energy's weights and `confidence` to labelled runs, and scores the fit on each set left out.

    python bench/fit.py [DATA]

The output goes into ckernels/agent/energy.c and patterns/diagnose.py. It takes a few minutes.
"""

from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import numpy as np

from harness import data_folder
from steadyspan import Settings
from steadyspan.analysis.labels import read_labels
from steadyspan.analysis.load import Traces
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.files import Inputs
from steadyspan.kernels.native import ffi, lib
from steadyspan.kernels.stability import Monitor
from steadyspan.runs.replay import replay

SETTINGS = Settings()
FALSE_ALARMS, WARNINGS = 0.0105, 0.025
PRICE = 3  # Of a false alarm even within the target, so that the fit does not use up room for little gain.
# A weight that the runs do not call for stays low: most of all a chronic one, which lasts.
SHRINKAGE = 0.00015

# The range of each weight, acute and then chronic. A range of (0, 0) is a signal that did not help on that
# time scale. The least reliefs are what the healthy cases in tests/cases need, whatever the runs say.
RISE, UNUSED = (0, 4), (0, 0)
RANGES = {
    "REPEAT": ((1, 4), (0, 1)),
    "RELAPSE": (UNUSED, (0.5, 1)),
    "RECHECK": (UNUSED, (0.3, 1.5)),
    "FLOUNDER": (RISE, (0, 2)),
    "REFUSAL": (RISE, UNUSED),
    "REREAD": (RISE, (0, 1.5)),
    "SAME_RESULT": (UNUSED, (0, 1)),
    "RUT": (RISE, UNUSED),
    "FALSE_START": ((0, 2), UNUSED),
    "REWRITE": (UNUSED, (0, 2.5)),
    "RESTATE": (RISE, (0, 1)),
    "PROGRESS": ((0.25, 0.5), (0.15, 0.3)),
    "CHANGE": ((0.3, 0.8), (0.25, 0.5)),
    "ACTION": ((0.1, 0.4), (0, 0.05)),
    "TIME": ((0.08, 0.3), (0.02, 0.08)),
}
LOW, HIGH = np.array(list(RANGES.values()), float).transpose(2, 0, 1)


class Runs:
    """What the kernel saw at each step of each run, so that other weights can be tried without the spans."""

    def __init__(self, folder: Path) -> None:
        labels = read_labels(folder / "labels.csv")
        rows, self.offsets, runs = [], [], []
        with Inputs([folder]) as inputs, closing(Traces(inputs, Reader(SETTINGS))) as stored:
            traces = [trace for judged in stored.replays(SETTINGS) for trace in judged.traces]
        for trace_id, trace in traces:
            steps, tokens = _observed(trace_id, trace)
            self.offsets.append(len(rows))
            for sequence in steps.values():
                rows += [(seen, not index, tokens - spent) for index, (seen, spent) in enumerate(sequence)]
            runs.append((labels[trace_id].failed, labels[trace_id].set, tokens))
        seen, starts, left = zip(*rows, strict=True)
        self.evidence = ffi.from_buffer("ss_evidence[]", b"".join(seen))
        self.starts, self.tokens_left = bytes(starts), np.array(left)
        self.failed, self.sets, self.tokens = map(np.array, zip(*runs, strict=True))

    def judge(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each run's peak energy, and the tokens that it spent after its first alarm."""
        energies = np.empty(len(self.starts))
        pairs, out = ffi.from_buffer("ss_pair[]", weights), ffi.from_buffer("double[]", energies)
        lib.ss_energies(self.evidence, self.starts, len(self.starts), pairs, out)
        saved = self.tokens_left * (energies >= SETTINGS.unstable_energy)
        return np.maximum.reduceat(energies, self.offsets), np.maximum.reduceat(saved, self.offsets)

    def merit(self, weights: np.ndarray, chosen: np.ndarray, sharpness: float) -> float:
        """Caught plus saved, less a steep price for excess false alarms. Near misses count in part."""
        peaks, saved = self.judge(weights)
        failed, solved = chosen & self.failed, chosen & ~self.failed
        flagged = 1 / (1 + (SETTINGS.unstable_energy / np.maximum(peaks, 1)) ** sharpness)
        false_alarms = flagged[solved].mean()
        warned = (peaks[failed] > np.quantile(peaks[solved], 1 - WARNINGS)).mean()
        gain = flagged[failed].mean() + saved[failed].sum() / self.tokens[failed].sum() + 0.3 * warned
        gain -= SHRINKAGE * (weights[: lib.SS_PROGRESS] ** 2 * (1, 4)).sum()
        return gain - PRICE * false_alarms - 30 * max(0, false_alarms - FALSE_ALARMS)

    def fit(self, chosen: np.ndarray) -> np.ndarray:
        """The better of two searches."""
        return max((self._search(chosen, seed) for seed in range(2)), key=lambda w: self.merit(w, chosen, 40))

    def _search(self, chosen: np.ndarray, seed: int, rounds: int = 80, tries: int = 100) -> np.ndarray:
        """The cross-entropy method, from near the middle of each range."""
        random = np.random.default_rng(seed)
        mean, spread = LOW + (HIGH - LOW) * 0.4, (HIGH - LOW) / 3
        for sharpness in np.linspace(8, 40, rounds):
            tried = np.clip(random.normal(mean, spread, (tries, *mean.shape)), LOW, HIGH)
            best = tried[
                np.argsort([self.merit(weights, chosen, sharpness) for weights in tried])[-tries // 4 :]
            ]
            mean, spread = best.mean(0), 0.75 * spread + 0.25 * np.sqrt(((best - mean) ** 2).mean(0))
        return mean.round(3)

    def score(self, peaks: np.ndarray, saved: np.ndarray, chosen: np.ndarray) -> str:
        failed, flagged = chosen & self.failed, peaks >= SETTINGS.unstable_energy
        shares = flagged[chosen & ~failed].mean(), flagged[failed].mean()
        return "{:.1%} | {:.1%} | {:.1%}".format(*shares, saved[failed].sum() / self.tokens[failed].sum())

    def confidence(self, peaks: np.ndarray) -> tuple[float, float]:
        """Logistic regression of failure on log(1 + peak energy) over flagged runs, outcomes balanced."""
        flagged = peaks >= SETTINGS.warning_energy
        balance = np.where(self.failed, 1 / self.failed.mean(), 1 / (1 - self.failed.mean()))[flagged]
        inputs = np.column_stack([np.ones(flagged.sum()), np.log1p(np.minimum(peaks[flagged], 20))])
        line = np.zeros(2)
        for _ in range(25):
            chance = 1 / (1 + np.exp(-inputs @ line))
            curvature = inputs.T * (balance * chance * (1 - chance)) @ inputs
            line += np.linalg.solve(curvature, inputs.T @ (balance * (self.failed[flagged] - chance)))
        return line[0], line[1]


def _observed(trace_id, trace):
    """Each sequence's evidence and the run's spending at each step, and the run's tokens."""
    steps = {}

    def noting(method):
        def noted(monitor, *arguments):
            state = method(monitor, *arguments)
            seen = ffi.buffer(ffi.addressof(monitor.readings[0], "evidence"))[:]
            steps.setdefault(monitor, []).append((seen, monitor.team.tokens))
            return state

        return noted

    with patch.multiple(Monitor, turn=noting(Monitor.turn), call=noting(Monitor.call)):
        (judged,) = replay(SETTINGS, [(trace_id, trace)])
    verdict = judged.runs[0][0].verdict
    return steps, verdict.input_tokens + verdict.output_tokens


def main() -> None:
    runs = Runs(data_folder() / "runs")
    everything = np.ones(len(runs.failed), bool)
    weights = runs.fit(everything)
    for name, (acute, chronic) in zip(RANGES, weights, strict=True):
        print(f"    [SS_{name}] = {{{acute:g}, {chronic:g}}},")
    peaks, saved = runs.judge(weights)
    print("confidence: intercept {:.2f}, slope {:.2f}".format(*runs.confidence(peaks)))
    print("\n| Weights | False alarms | Caught | Saved |\n|---|--:|--:|--:|")
    print(f"| Fitted to all | {runs.score(peaks, saved, everything)} |", flush=True)
    for name in np.unique(runs.sets):
        left_out = runs.sets == name
        own_peaks, own_saved = runs.judge(runs.fit(~left_out))
        peaks[left_out], saved[left_out] = own_peaks[left_out], own_saved[left_out]
        print(f"| {name}, left out | {runs.score(peaks, saved, left_out)} |", flush=True)
    print(f"| Each set left out, pooled | {runs.score(peaks, saved, everything)} |")


if __name__ == "__main__":
    main()
