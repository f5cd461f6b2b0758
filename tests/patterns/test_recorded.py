"""The made-up scenarios through all four ends, and real runs against what their verdicts say of them."""

import json
import re

import pytest

from gateway.otlp import spans_in
from gateway.test_recorded_runs import requests_in, single_spans
from steadyspan import Guard, Settings
from steadyspan.analysis import load
from steadyspan.dialects.step import FAILED, MODEL, TOOL
from steadyspan.inputs.files import Inputs
from whole import ends


def through_the_guard(path):
    """Tell a guard what the agent's own loop would know, and say when each agent span begins."""
    with Inputs([path]) as inputs:
        spans = {span.span_id: span for span in inputs.spans()}
    guard, begun = Guard(on_trip=lambda verdict: None), set()
    for span in sorted(spans.values(), key=lambda span: span.end_ns):
        value, parent = span.attributes.get, spans.get(span.parent_id)
        common = {"agent": parent and parent.attributes.get("gen_ai.agent.name"), "at": span.end_ns / 1e9}
        common["duration"] = (span.end_ns - span.start_ns) / 1e9
        error = None if span.error is None else span.error or True
        if value("gen_ai.operation.name") == "execute_tool":
            content = value("gen_ai.tool.call.arguments"), value("gen_ai.tool.call.result")
            guard.record_tool(value("gen_ai.tool.name"), *content, error=error, **common)
        elif value("gen_ai.operation.name") == "chat":
            if span.parent_id not in begun:
                begun.add(span.parent_id)
                guard.new_invocation()
            parts = json.loads(value("gen_ai.output.messages"))[0]["parts"]
            guard.record_turn(
                value("gen_ai.usage.input_tokens"),
                value("gen_ai.usage.output_tokens"),
                "\n".join(part["content"] for part in parts if "content" in part),
                messages=json.loads(value("gen_ai.input.messages")),
                finish_reason=value("gen_ai.response.finish_reasons")[0],
                compacted=value("gen_ai.conversation.compacted", False),
                error=error,
                **common,
            )
    return [guard.verdict.to_dict()]


def through(end, path):
    if end == "guard":
        return through_the_guard(path)
    spans = [one for request in requests_in(path) for one in single_spans(request)]
    return getattr(ends, end)(sorted(spans, key=lambda one: spans_in(one)[0].end_time_unix_nano)).roots


@pytest.mark.parametrize("end", ["processor", "gateway", "files", "guard"])
def test_every_scenario_gets_its_verdict(data, end):
    expected, wrong = json.loads((data / "scenarios/expected.json").read_text()), {}
    for name, scenario in expected.items():
        (run,) = through(end, data / f"scenarios/{name}.jsonl.zst")
        alarm = run["pattern"] if run["state"] == "unstable" else None
        if alarm not in (scenario["unstable_as"] or [None]):
            wrong[name] = run["state"], run["pattern"]
    assert len(expected) >= 31
    assert wrong == {}


# Written apart from the classifier's tables, so that a wrong cause there shows here.
MAY_PASS = re.compile(
    r"429|50[0-4]|rate.limit|too many|quota|unavailable|connect|network|resolve|try again", re.I
)


def spent(steps):
    return sum(one.step.input_tokens + one.step.output_tokens for one in steps)


def contradictions(verdict, steps, results):
    """What a verdict that is not stable says, and its run's steps and their raw results do not bear out."""
    suspect, steps = verdict.suspect, [step for step in steps if not step.is_duplicate]
    onset = next(n for n, step in enumerate(steps) if f"{step.record.span_id:016x}" == suspect.span_id)
    if steps[onset].attributes["steadyspan.turn"] != suspect.turn or steps[onset].step.tool != suspect.tool:
        yield "the suspect's span is of another turn or tool"
    turn = max(
        (n for n in range(onset + 1) if steps[n].step.kind == MODEL and steps[n].agent == suspect.agent),
        default=0,
    )
    if verdict.wasted_tokens > spent(steps[turn:]):
        yield "more is wasted than was spent since the onset"
    alarm = next(
        n
        for n, step in enumerate(steps)
        if n >= onset
        and step.agent == suspect.agent
        and (step.attributes["steadyspan.state"], step.attributes.get("steadyspan.pattern"))
        == (verdict.state, verdict.pattern)
    )
    until_alarm = [one for one in steps[onset : alarm + 1] if one.agent == suspect.agent]
    if verdict.state == "unstable" and verdict.wasted_tokens < spent(until_alarm):
        yield "less is wasted than was spent from the onset to the alarm"

    calls = [one.step for one in steps[onset:] if one.step.kind == TOOL]
    own = [call for call in calls if call.tool == suspect.tool]
    alike = [
        call for call in own if call.outcome == FAILED and f"{call.fingerprint:016x}" == verdict.fingerprint
    ]
    limits = {
        r"failed (\d+) times": len(alike),
        r"repeated (?:its result )?(\d+) times": len(own),
        r"^(\d+) calls": len(calls),
        r"^(\d+) replies": sum(one.step.kind == MODEL for one in steps),
    }
    for phrase, most in limits.items():
        if (count := re.search(phrase, verdict.evidence)) and not 2 <= int(count[1]) <= most:
            yield f"the spans show {most}"
    least = sum(any(one.step is call for call in alike) for one in until_alarm)
    if (count := re.search(r"failed (\d+) times", verdict.evidence)) and int(count[1]) < least:
        yield f"the spans show {least} by the time of the alarm"
    if verdict.pattern == "retry_storm" and suspect.tool:
        if {call.cause for call in alike} != {verdict.cause} and verdict.cause != alike[-1].cause:
            yield "the cause is not that of the failures"
        if verdict.state == "unstable" and len(alike) < 4:
            yield "fewer than four attempts failed"
    if "backoff" in verdict.suggestion and not MAY_PASS.search(results[steps[onset].record.span_id]):
        yield "backoff is advised for an error that does not pass"
    is_own_fault = verdict.cause in ("invalid_input", "not_found", "check_failed", "rejected")
    if is_own_fault and suspect.error_type.startswith("environment."):
        yield "the environment is blamed for the agent's own error"
    later = [one.attributes["steadyspan.state"] for one in steps[onset:] if one.agent == suspect.agent]
    if verdict.recovered and later[-1] != "stable":
        yield "it has not recovered"


@pytest.mark.slow
def test_no_verdict_on_a_real_run_contradicts_its_own_spans(data):
    found, flagged = [], 0
    with Inputs([data / "runs", data / "recent"]) as inputs:
        results = {
            span.span_id: f"{span.error} {span.attributes.get('gen_ai.tool.call.result', '')[:1000]}"
            for span in inputs.spans()
        }
        for run, steps in load.runs(inputs, Settings()):
            if run.verdict.state != "stable" and not run.failed:
                flagged += 1
                found += [
                    f"{run.trace_id:032x}: {run.verdict.evidence} But {fault}."
                    for fault in contradictions(run.verdict, steps, results)
                ]
    assert flagged > 300
    assert found == []
