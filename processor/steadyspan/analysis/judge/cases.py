"""A run as the judge knows it before reading its text: steps that are numbered from 1."""

from collections.abc import Sequence

from msgspec import Struct, structs

from steadyspan.analysis.findings import run_id
from steadyspan.analysis.turns import Turn, turns
from steadyspan.attribution.candidates import RankedSuspect, suspects
from steadyspan.dialects.step import Step
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.verdict import Suspect, Verdict


class NumberedStep(Struct, gc=False):
    """One turn of one agent."""

    agent: str | None
    turn: int | None
    span_ids: list[int]  # The model call's comes first.
    tool: str | None  # Of its first failed call, or else of its first,
    tool_span_id: int  # and that call's span.

    @classmethod
    def of(cls, turn: Turn) -> "NumberedStep":
        span_ids = [call.span_id for call in (turn.model, *turn.calls) if call]
        call = max(turn.calls, key=lambda call: call.step.has_failed(), default=None)
        tool, span_id = (call.step.tool, call.span_id) if call else (None, span_ids[0])
        return cls(turn.agent, turn.turn, span_ids, tool, span_id)

    def suspect(self, error_type: str) -> Suspect:
        """As with the rules, the span is the model's, or the tool's if the environment was at fault."""
        span_id = self.tool_span_id if error_type.startswith("environment.") else self.span_ids[0]
        return Suspect(self.agent, self.tool, self.turn, f"{span_id:016x}", error_type, "model")


class Case(Struct):
    id: str
    trace_id: int
    failed: bool
    has_content: bool
    verdict: Verdict
    steps: list[NumberedStep]
    leads: list[RankedSuspect]  # The rules' suspects.
    spans: list[JudgedStep]  # Without their digests, as many cases are held at once.

    @classmethod
    def of(cls, run: RunReport, steps: Sequence[JudgedStep]) -> "Case":
        return cls(
            run_id(run, steps),
            run.trace_id,
            run.failed,
            any(_has_content(judged.step) for judged in steps),
            run.verdict,
            [NumberedStep.of(turn) for turn in turns(steps, run.verdict)],
            suspects(run.verdict, run.candidates),
            [s._replace(record=structs.replace(s.record, step=None), step=Step(s.step.kind)) for s in steps],
        )

    @property
    def looks_healthy(self) -> bool:
        return not self.failed and self.verdict.state != "unstable"

    def number_of(self, suspect: Suspect) -> int | None:
        span_id = int(suspect.span_id or "0", 16)
        return next((number for number, step in enumerate(self.steps, 1) if span_id in step.span_ids), None)


def _has_content(step: Step) -> bool:
    return any((step.user_input, step.output, step.arguments, step.result, step.inferred_calls))
