"""Finds the labelled runs in OTLP files, and reduces each to what scoring needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from heapq import merge
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import Any, Final, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from steadyspan.analysis import load
from steadyspan.analysis.labels import Label, has_failed_outcome, read_labels
from steadyspan.dialects import table
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import MODEL, Step
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.inputs.raw import RawSpan
from steadyspan.runs.replay import JudgedStep, Replay
from steadyspan.settings import Settings
from steadyspan.verdict import STATES, State

_T = TypeVar("_T")

LEVELS: Final[dict[State, str]] = {"unstable": "unstable", "warning": "warning or worse"}
_CONTENT: Final[tuple[table.Field, ...]] = ("input", "output", "arguments", "result")


class Course(NamedTuple):
    """One labelled trace, however many runs it holds, or one run, however many traces it lies in."""

    label: Label
    spent: NDArray[np.float64]  # Tokens spent after 0, 1, 2... turns.

    @property
    def turns(self) -> int:
        return len(self.spent) - 1

    @property
    def tokens(self) -> float:
        return float(self.spent[-1])


def _steps(judged: Replay) -> list[JudgedStep]:
    """Those of all of its runs, by time."""
    return list(merge(*(steps for _, steps in judged.runs), key=attrgetter("record.end_ns")))


def course(label: Label, judged: Replay) -> Course:
    steps = (judged_step.step for judged_step in _steps(judged))
    spent = np.cumsum(
        [0.0, *(step.input_tokens + step.output_tokens for step in steps if step.kind == MODEL)]
    )
    total = sum(run.verdict.input_tokens + run.verdict.output_tokens for run, _ in judged.runs)
    # The verdict's total counts a call once if two spans record it, and knows of usage on agent spans alone.
    return Course(
        label, spent * (total / spent[-1]) if spent[-1] else np.linspace(total, 0, len(spent))[::-1]
    )


def first_alarm(judged: Replay, level: State) -> int | None:
    """How many turns had been taken when a step first reached `level` or worse. None if none did."""
    alarming, turns = STATES[STATES.index(level) :], 0
    for step in _steps(judged) if any(run.verdict.state in alarming for run, _ in judged.runs) else ():
        turns += step.step.kind == MODEL
        if step.attributes["steadyspan.state"] in alarming:
            return turns
    return None


def find_labels(
    inputs: Inputs, settings: Settings, file: Path | None, attribute: str | None
) -> dict[int, Label]:
    """Labels by trace id: from a CSV file, or from the root spans' `attribute` or `failure_attribute`."""
    if file is not None:
        return read_labels(file)
    key = attribute or settings.failure_attribute or ""
    labels: dict[int, Label] = {}
    seen, reader = False, Reader(settings)

    def roots(spans: Iterable[RawSpan]) -> list[tuple[int, Any, bool]]:
        found = (span for span in spans if span.is_local_root)
        return [(int.from_bytes(s.trace_id), s.attributes.get(key), reader.has_failed(s)) for s in found]

    for trace_id, value, failed in chain.from_iterable(inputs.read(roots)):
        if attribute and value is None:
            continue
        seen |= value is not None
        if attribute:
            failed = has_failed_outcome(str(value), f"`{key}` in trace {trace_id:032x}")
        if failed or trace_id not in labels:
            labels[trace_id] = Label(failed, {})
    if not seen:
        raise InputError(f"no root span in {inputs} has the attribute `{key}`")
    return labels


class Labelled(load.Traces):
    """The traces that have a label. The files are read once, and the traces can be gone through again."""

    def __init__(
        self, inputs: Inputs, settings: Settings, labels: Mapping[int, Label], *, content: bool = True
    ) -> None:
        super().__init__(inputs, Reader(settings) if content else _BlindReader(settings))
        self.labels = labels
        self.unlabelled = self.found_labels = 0  # As of the last pass through all of the runs.

    def each(self, settings: Settings) -> Iterator[tuple[Label, Replay]]:
        """Raises `InputError` if no run has a label."""
        return self.reduced(settings, lambda *labelled: labelled, alone=True)

    def reduced(
        self,
        settings: Settings,
        reduce: Callable[[Label, Replay], _T],
        *,
        solved_only: bool = False,
        alone: bool = False,
    ) -> Iterator[_T]:
        """What `reduce` makes of `each`. It runs in workers, unless this process works `alone`."""
        labels, unlabelled, found = self.labels, 0, 0

        def wanted(trace_id: int) -> bool:
            return not solved_only or (trace_id in labels and not labels[trace_id].failed)

        def with_count(judged: Replay, _: object) -> Iterator[tuple[int, list[_T]]]:
            label = load.label_of(judged, labels)
            results = [reduce(label, judged)] if label and not (solved_only and label.failed) else []
            yield sum(trace_id in labels for trace_id in judged.attributes), results

        for count, results in self.judged(settings, with_count, wanted, alone=alone):
            unlabelled, found = unlabelled + (not count), found + count
            yield from results
        if solved_only:
            return
        self.unlabelled, self.found_labels = unlabelled, found
        if not found:
            lack = f"none of the {unlabelled:,} runs in {self.inputs} has a label"
            raise InputError(lack if unlabelled else f"{self.inputs} holds no agent runs")


class _BlindReader(Reader):
    """Reads spans as if content capture had been off: without messages, arguments and results."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        tables = (*table.load(settings.dialects), *table.built_in())
        keys = {source.key for one in tables for field in _CONTENT for source in one.sources(field)}
        self._hidden = keys
        self._hidden_starts = tuple(key.partition("*")[0] for key in keys if "*" in key)

    def read(self, span: RawSpan) -> Step | None:
        shown = {
            key: value
            for key, value in span.attributes.items()
            if key not in self._hidden and not key.startswith(self._hidden_starts)
        }
        return super().read(
            replace(span, attributes=shown, events=[e for e in span.events if e[0] == "exception"])
        )
