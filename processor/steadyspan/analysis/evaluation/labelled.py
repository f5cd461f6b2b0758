"""Finds the labelled runs in OTLP files, and reduces each to what scoring needs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyspan.analysis import load
from steadyspan.analysis.labels import Label, has_failed_outcome, read_labels
from steadyspan.dialects import table
from steadyspan.dialects.failure import has_failed
from steadyspan.dialects.history import Events
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.sources import Values
from steadyspan.dialects.step import MODEL, Record, Step
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.runs.replay import Replay
from steadyspan.settings import Settings
from steadyspan.verdict import STATES, State

LEVELS: Final[dict[State, str]] = {"unstable": "unstable", "warning": "warning or worse"}
_CONTENT: Final[tuple[table.Field, ...]] = ("input", "output", "arguments", "result")


class Course(NamedTuple):
    """One labelled trace, however many runs it holds."""

    label: Label
    spent: NDArray[np.float64]  # Tokens spent after 0, 1, 2... turns.

    @property
    def turns(self) -> int:
        return len(self.spent) - 1

    @property
    def tokens(self) -> float:
        return float(self.spent[-1])


def course(label: Label, judged: Replay) -> Course:
    steps = (step.record.step for step in judged.steps)
    costs = [step.input_tokens + step.output_tokens for step in steps if step and step.kind == MODEL]
    spent = np.cumsum([0.0, *costs])
    total = sum(run.verdict.input_tokens + run.verdict.output_tokens for run in judged.runs)
    # The verdict's total counts a call once if two spans record it, and knows of usage on agent spans alone.
    return Course(
        label, spent * (total / spent[-1]) if spent[-1] else np.linspace(total, 0, len(spent))[::-1]
    )


def first_alarm(judged: Replay, level: State) -> int | None:
    """How many turns had been taken when a step first reached `level` or worse. None if none did."""
    alarming, turns = STATES[STATES.index(level) :], 0
    if any(run.verdict.state in alarming for run in judged.runs):
        for record, _, _, attributes in judged.steps:
            turns += record.step is not None and record.step.kind == MODEL
            if attributes["steadyspan.state"] in alarming:
                break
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
    seen = False
    for span in load.spans(inputs):
        value = span.attributes.get(key)
        if span.parent_id or (attribute and value is None):
            continue
        seen |= value is not None
        if attribute:
            failed = has_failed_outcome(str(value), f"`{key}` in trace {span.trace_id:032x}")
        else:
            failed = has_failed(span.error is not None, value)
        if failed or span.trace_id not in labels:
            labels[span.trace_id] = Label(failed, {})
    if not seen:
        raise InputError(f"no root span in {inputs} has the attribute `{key}`")
    return labels


class Labelled(load.Traces):
    """The traces that have a label. The files are read once, and the traces can be gone through again."""

    def __init__(
        self, inputs: Inputs, settings: Settings, labels: Mapping[int, Label], *, content: bool = True
    ) -> None:
        super().__init__(inputs, settings)
        if not content:
            self._reader = _BlindReader(settings)
        self.labels = labels
        self.unlabelled = 0
        for _ in self.read():
            pass

    def each(self) -> Iterator[tuple[int, Label, list[Record]]]:
        found = self.unlabelled = 0
        for trace_id, parts in self:
            if label := self.labels.get(trace_id):
                found += 1
                yield trace_id, label, [record for part in parts.values() for record in part]
            else:
                self.unlabelled += 1
        if not found and self.unlabelled:
            raise InputError(f"none of the {self.unlabelled:,} runs in {self._inputs} has a label")
        if not found:
            raise InputError(f"{self._inputs} holds no agent runs")


class _BlindReader(Reader):
    """Reads spans as if content capture had been off: without messages, arguments and results."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        tables = (*table.load(settings.dialects), *table.built_in())
        keys = {source.key for one in tables for field in _CONTENT for source in one.sources(field)}
        self._hidden = keys
        self._hidden_starts = tuple(key.partition("*")[0] for key in keys if "*" in key)

    def read(
        self, name: str, scope: str, attributes: Values, events: Events, error: str | None
    ) -> Step | None:
        shown = {
            key: value
            for key, value in attributes.items()
            if key not in self._hidden and not key.startswith(self._hidden_starts)
        }
        return super().read(name, scope, shown, [event for event in events if event[0] == "exception"], error)
