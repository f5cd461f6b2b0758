"""A run can lie in several traces, and goes by the id of any of them."""

from collections.abc import Container, Mapping, Sequence
from typing import TypeVar

from steadyspan.dialects.payload import Payloads
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Step
from steadyspan.inputs.raw import RawSpan
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

_Value = TypeVar("_Value")


def trace_ids(run: RunReport, steps: Sequence[JudgedStep]) -> list[int]:
    """The last first."""
    return list(dict.fromkeys([run.trace_id, *(step.trace_id for step in reversed(steps))]))


def of_run(
    by_trace: Mapping[int, _Value | None], run: RunReport, steps: Sequence[JudgedStep]
) -> _Value | None:
    """What is known of the last of a run's traces of which something is."""
    return next(filter(None, map(by_trace.get, trace_ids(run, steps))), None)


class OnlyTraces(Reader):
    """Passes over the spans of other traces, for a second look at a few runs."""

    def __init__(
        self, settings: Settings, wanted: Container[int], payloads: type[Payloads] = Payloads
    ) -> None:
        super().__init__(settings, payloads)
        self._wanted = wanted

    def read(self, span: RawSpan) -> Step | None:
        trace_id = int.from_bytes(span.trace_id)  # Content that names no trace may be that of any.
        return super().read(span) if not trace_id or trace_id in self._wanted else None
