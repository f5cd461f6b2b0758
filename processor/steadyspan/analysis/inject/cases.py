"""Chooses a fault and a step for each successful run, and writes the cases with their labels."""

import csv
import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from random import Random
from typing import NamedTuple

from steadyspan.analysis import load
from steadyspan.analysis.inject.faults import FAULTS, Fault, Site
from steadyspan.analysis.inject.live import Agent, verified
from steadyspan.analysis.inject.render import render
from steadyspan.analysis.inject.transcript import Transcript, Turn
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.output import replacing_text
from steadyspan.settings import Settings

_log = logging.getLogger(__name__)
_SITES_TRIED = 40  # For one type in one run.
_COLUMNS = ("trace_id", "outcome", "set", "task_id", "agent", "span_ids", "error_type", "verified", "source")


class Case(NamedTuple):
    source: Transcript
    error_type: str
    turns: list[Turn]
    at: int  # The index of the turn with the fault.
    verified: bool


def distribution(shares: Iterable[str]) -> dict[str, float]:
    """Weights by error type, from texts such as `action.repetition=2`. With none, all weigh the same."""
    weights = {}
    for share in shares:
        name, _, weight = share.partition("=")
        if name not in FAULTS:
            raise InputError(f"cannot plant {name!r}: choose from {', '.join(FAULTS)}")
        if not (weight or "1").replace(".", "", 1).isdecimal() or not 0 < float(weight or 1) < 1e12:
            raise InputError(f"the weight of {name} must be a positive number, not {weight!r}")
        weights[name] = float(weight or 1)
    return weights or dict.fromkeys(FAULTS, 1.0)


def observed_distribution(inputs: Inputs, settings: Settings) -> dict[str, float]:
    """How often steadyspan names each error type that can be planted, in the failed and unstable runs."""
    found = Counter(
        run.verdict.suspect.error_type
        for run, _ in load.runs(inputs, settings)
        if run.verdict.suspect and (run.failed or run.verdict.state == "unstable")
    )
    if not (weights := {name: float(found[name]) for name in FAULTS if found[name]}):
        raise InputError(f"no failed run in {inputs} has an error type that can be planted")
    return weights


def labels_path(traces: Path, chosen: Path | None) -> Path:
    """Where the labels go."""
    stem = traces.with_suffix("") if traces.suffix in (".gz", ".zst") else traces
    labels = chosen or stem.with_suffix(".labels.csv")
    if labels.resolve() == traces.resolve():
        raise InputError(f"{labels} cannot hold both the cases and their labels: choose another name")
    return labels


class Injector:
    """Makes cases. To keep the distribution, a type that does not fit one run waits for a later one."""

    def __init__(self, weights: Mapping[str, float], seed: int = 0, agent: Agent | None = None) -> None:
        self._weights, self._agent, self._random = weights, agent, Random(seed)
        self._owed: Counter[str] = Counter()
        self._other_run: list[Turn] = []
        self.runs = self.rejected = 0
        self.written: Counter[str] = Counter()

    def cases(self, runs: Iterable[Transcript], per_run: int = 1) -> Iterator[Case]:
        previous: list[Turn] = []
        for run in runs:
            self.runs += 1
            if not any(turn.text or any(call.arguments for call in turn.calls) for turn in run.turns):
                continue
            if previous and previous[0].heard != run.turns[0].heard:
                self._other_run = previous
            previous = run.turns
            yield from filter(None, (self._case(run) for _ in range(per_run)))

    def _case(self, run: Transcript) -> Case | None:
        untried = dict(self._weights)
        while untried:
            owed = [name for name in untried if self._owed[name] > 0]
            (name,) = self._random.choices(owed or list(untried), [untried[name] for name in owed or untried])
            del untried[name]
            if (found := self._plant(run, name)) is None:
                self._owed[name] += not owed
                continue
            self._owed[name] -= bool(owed)
            index, fault = found
            if self._agent is None:
                return Case(run, name, run.turns[:index] + fault.planted + fault.recorded, index, False)
            try:
                if turns := verified(self._agent, run, index, fault):
                    return Case(run, name, turns, index, True)
            except InputError:
                raise
            except Exception:
                # A rate limit, say, proves nothing of the fault, and must not lose the other cases.
                _log.exception("The agent raised an exception, so a case of %032x is left out", run.trace_id)
            self.rejected += 1
            break
        return None

    def _plant(self, run: Transcript, name: str) -> tuple[int, Fault] | None:
        for index in self._random.sample(range(len(run.turns)), min(len(run.turns), _SITES_TRIED)):
            if fault := FAULTS[name](Site(run.turns, index, self._other_run, self._random)):
                return index, fault
        return None

    def summary(self) -> str:
        kind = f"verified cases, and {self.rejected:,} ruled out," if self._agent else "unverified cases"
        lines = [f"{self.written.total():,} {kind} from {self.runs:,} successful runs."]
        return "\n".join(lines + [f"{self.written[name]:7,} {name}" for name in self._weights])

    def write(self, cases: Iterable[Case], traces: Path, labels: Path) -> None:
        """Write a request and a label for each case. If there is none, both files stay as they were."""
        with replacing_text(traces) as requests, replacing_text(labels) as table:
            rows = csv.writer(table)
            rows.writerow(_COLUMNS)
            for case in cases:
                source, label = f"{case.source.trace_id:032x}", case.source.label
                # The source goes into the ids, so that other batches with this seed get other ones.
                made = render(case.turns, case.source.start_ns, Random(f"{source} {self._random.random()}"))
                requests.write(json.dumps(made.request, separators=(",", ":")) + "\n")
                own = made.span_ids[case.at]
                spans = own[1:2] if case.error_type.startswith("environment.") else own
                names = (
                    label and label.set,
                    (label and label.task_id) or source,
                    case.turns[case.at].agent,
                )
                fault = (" ".join(spans), case.error_type, str(case.verified).lower())
                rows.writerow((made.trace_id, "failure", *names, *fault, source))
                self.written[case.error_type] += 1
            if not self.written:
                why = "a run needs recorded content, and a step that suits one of the fault types"
                if self.rejected:
                    why = f"in all {self.rejected:,} tries the agent survived the fault, or failed without it"
                raise InputError(f"no case came of {self.runs:,} successful run(s): {why}")
