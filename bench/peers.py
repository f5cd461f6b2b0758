"""steadyspan, three other detectors and some simple rules, scored as `steadyspan eval` scores.

Each peer is fed every step in order through its documented interface, with its defaults, except as noted.
"""

import logging
import re
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from harness import data_folder
from steadyspan import Settings
from steadyspan.analysis.evaluation.labelled import LEVELS, Labelled, course, first_alarm
from steadyspan.analysis.evaluation.scores import cells, score, token_cap, turn_cap
from steadyspan.analysis.evaluation.stuck import score_stuck
from steadyspan.analysis.labels import read_labels
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import RawSpan

CAP_FALSE_ALARMS = 0.01


class Event(NamedTuple):
    turns: int  # Taken so far.
    tool: str | None  # None for a model call.
    span: RawSpan

    def get(self, key: str, default=""):
        return self.span.attributes.get(f"gen_ai.{key}", default)

    @property
    def failed(self) -> bool:
        return self.span.error is not None


def state_harness(events: Sequence[Event]) -> int | None:
    """The growth-ratio guard. Its token budget is lifted, as no other detector here has one."""
    from state_harness import GrowthRatioGuard, StabilityViolation

    with GrowthRatioGuard(token_budget=10**12) as guard:
        for event in events:
            if event.tool is None:
                try:
                    guard.record_step(
                        tokens_used=event.get("usage.input_tokens", 0) + event.get("usage.output_tokens", 0)
                    )
                except StabilityViolation:
                    return event.turns
    return None


def dunetrace(events: Sequence[Event]) -> int | None:
    """Its loop, thrashing and retry detectors, run after each tool call. No client is made."""
    from dunetrace import RunState, run_detectors
    from dunetrace.detectors import RetryStormDetector, ToolLoopDetector, ToolThrashingDetector
    from dunetrace.models import ToolCall

    state = RunState("run", "agent", "1")
    detectors = [ToolLoopDetector(), ToolThrashingDetector(), RetryStormDetector()]
    for index, event in enumerate(events):
        if event.tool is not None:
            result = event.get("tool.call.result")
            call = ToolCall(
                event.tool,
                event.get("tool.call.arguments"),
                index,
                event.span.end_ns / 1e9,
                success=not event.failed,
                error=result if event.failed else None,
                output_length=len(result),
                output=result,
            )
            state.tool_calls.append(call)
            state.current_step = index
            if run_detectors(state, detectors):
                return event.turns
    return None


def snagline(events: Sequence[Event]) -> int | None:
    """The default monitor, given each tool call. The recorded times are made up, so it gets no latencies."""
    from snagline import Config, Monitor, watch

    risks = []
    monitor = Monitor.default(Config(), sinks=[SimpleNamespace(emit=risks.append)])
    with watch(monitor, "run") as step:
        for event in events:
            if event.tool is not None:
                step("tool_call", event.tool, args=event.get("tool.call.arguments"), error=event.failed)
                if risks:
                    return event.turns
    return None


def four_times(events: Sequence[Event]) -> int | None:
    """A one-line rule: the same call and result four times, the result's digits aside."""
    seen = Counter[tuple[str, str, str]]()
    for event in events:
        if event.tool is not None:
            call = (
                event.tool,
                event.get("tool.call.arguments"),
                re.sub(r"\d+", "", event.get("tool.call.result")),
            )
            seen[call] += 1
            if seen[call] == 4:
                return event.turns
    return None


PEERS: dict[str, Callable[[Sequence[Event]], int | None]] = {
    "The same call and result four times": four_times,
    "state-harness 0.3.0": state_harness,
    "Dunetrace 0.5.7": dunetrace,
    "snagline 0.1.0": snagline,
}


def events_of(spans) -> list[Event]:
    events, turns = [], 0
    for span in sorted(spans, key=lambda span: span.end_ns):
        operation = span.attributes.get("gen_ai.operation.name")
        if operation in ("chat", "execute_tool"):
            turns += operation == "chat"
            events.append(Event(turns, span.attributes.get("gen_ai.tool.name"), span))
    return events


def stay_offline(event: str, _arguments) -> None:
    """An audit hook. It exits, as a peer could swallow an ordinary exception."""
    if event in (
        "socket.connect",
        "socket.sendto",
        "socket.sendmsg",
        "socket.getaddrinfo",
        "subprocess.Popen",
    ):
        raise SystemExit(f"stopped an attempt to reach outside: {event}")


def main(data: Path) -> None:
    sys.addaudithook(stay_offline)
    logging.getLogger("dunetrace").setLevel(logging.ERROR)  # It logs each of its own slow calls.
    settings, folders = Settings(), [data / "runs", data / "recent"]
    labels = read_labels(folders[0] / "labels.csv") | read_labels(folders[1] / "labels.csv")
    stuck = read_labels(data / "labels" / "stuck.csv", column="label")
    courses, ours, theirs = {}, {}, {}
    with Inputs(folders) as inputs:
        for trace_id, spans in groupby(inputs.spans(), lambda span: int.from_bytes(span.trace_id)):
            assert trace_id not in theirs, "each run's spans must lie together"
            events = events_of(spans)
            theirs[trace_id] = {name: detect(events) for name, detect in PEERS.items()}
        with closing(Labelled(inputs, settings, labels)) as traces:
            for label, judged in traces.each(settings):
                [(trace_id, _)] = judged.traces
                courses[trace_id] = course(label, judged)
                ours[trace_id] = {level: first_alarm(judged, level) for level in LEVELS}

    runs = list(courses.values())
    alarms = {f"steadyspan, {LEVELS[level]}": [ours[run][level] for run in courses] for level in LEVELS}
    alarms |= {name: [theirs[run][name] for run in courses] for name in PEERS}
    allowed = int(CAP_FALSE_ALARMS * sum(not run.label.failed for run in runs))
    for unit, cap in ("turns", turn_cap(runs, allowed)), ("tokens", token_cap(runs, allowed)):
        alarms[f"Cap of {cap.limit:,} {unit}, fitted to {CAP_FALSE_ALARMS:.0%}"] = cap.alarms
    print("| Detector | Precision | Recall | False alarms | Caught | Saved |\n|---|--:|--:|--:|--:|--:|")
    for name, found in alarms.items():
        turns = dict(zip(courses, found, strict=True))
        on_stuck = score_stuck([(label, turns[run] is not None, None) for run, label in stuck.items()])
        row = cells(on_stuck.precision, on_stuck.recall) + score(runs, found).cells()
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main(data_folder())
