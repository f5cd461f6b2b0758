"""A run can lie in several traces, and goes by the id of any of them."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport

_Value = TypeVar("_Value")


def trace_ids(run: RunReport, steps: Sequence[JudgedStep]) -> list[int]:
    """The last first."""
    return list(dict.fromkeys([run.trace_id, *(step.trace_id for step in reversed(steps))]))


def of_run(
    by_trace: Mapping[int, _Value | None], run: RunReport, steps: Sequence[JudgedStep]
) -> _Value | None:
    """What is known of the last of a run's traces of which something is."""
    return next(filter(None, map(by_trace.get, trace_ids(run, steps))), None)
