"""Writes turns as one OTLP/JSON request of standard GenAI spans."""

import json
from random import Random
from typing import Any, NamedTuple

from steadyspan.analysis.inject.transcript import MEDIUM, Call, Turn

Json = dict[str, Any]
_CHARACTERS_A_TOKEN = 4


class Rendered(NamedTuple):
    request: Json
    trace_id: str
    span_ids: list[list[str]]  # For each turn: its model span, then its tool spans.


def render(turns: list[Turn], start_ns: int, random: Random) -> Rendered:
    """A run whose root failed, with fresh ids. An agent's turns in a row share an agent span."""
    writer = _Writer(start_ns, random)
    root, team = writer.new_id(), len({turn.agent for turn in turns}) > 1
    span_ids, context = [], 0
    waiting: dict[str | None, list[Json]] = {}  # Calls that end only when their agent speaks again.
    agent_spans: dict[str | None, Json] = {}
    for index, turn in enumerate(turns):
        agent_span = agent_spans.get(turn.agent, {})
        if team and turn.agent not in waiting and (not index or turns[index - 1].agent != turn.agent):
            agent_span = agent_spans[turn.agent] = writer.agent(turn.agent, writer.new_id(), root)
        writer.end(*waiting.pop(turn.agent, ()))
        parent = agent_span.get("spanId", root)
        model = writer.model(turn, parent, context)
        tools: list[Json] = []
        for call in turn.calls:
            tools.append(writer.tool(call, parent, f"call_{model['spanId']}_{len(tools)}"))
            if call.delegates:
                waiting.setdefault(turn.agent, []).append(tools[-1])
        writer.end(agent_span)
        span_ids.append([span["spanId"] for span in (model, *tools)])
        if known := turn.input_tokens or context:
            added = len(turn.text) + sum(len(call.arguments) + len(call.result or "") for call in turn.calls)
            context = known + added // _CHARACTERS_A_TOKEN
    for agent, calls in waiting.items():
        writer.end(*calls, agent_spans.get(agent, {}))
    top = writer.workflow(root) if team else writer.agent(turns[0].agent, root, "")
    top |= {"startTimeUnixNano": str(start_ns), "status": {"code": 2}}
    scope = {"scope": {"name": "steadyspan.inject"}, "spans": writer.spans}
    return Rendered({"resourceSpans": [{"resource": {}, "scopeSpans": [scope]}]}, writer.trace_id, span_ids)


class _Writer:
    def __init__(self, now_ns: int, random: Random) -> None:
        self._now_ns, self._random = now_ns, random
        self.trace_id = self.new_id() + self.new_id()
        self.spans: list[Json] = []

    def new_id(self) -> str:
        return f"{self._random.randrange(1, 2**64):016x}"

    def end(self, *spans: Json) -> None:
        self._now_ns += 1000
        for span in spans:
            span["endTimeUnixNano"] = str(self._now_ns)

    def workflow(self, span_id: str) -> Json:
        return self._span("invoke_workflow", None, span_id, "", 0, {})

    def agent(self, name: str | None, span_id: str, parent: str) -> Json:
        return self._span("invoke_agent", name, span_id, parent, 0, {"agent.name": name})

    def model(self, turn: Turn, parent: str, context: int) -> Json:
        """A turn with no token counts gets estimates, so that a planted one does not stand out."""
        span_id = self.new_id()
        calls = [
            {
                "type": "tool_call",
                "id": f"call_{span_id}_{index}",
                "name": call.tool,
                "arguments": call.arguments,
            }
            for index, call in enumerate(turn.calls)
        ]
        written = len(turn.text) + sum(len(call.arguments) for call in turn.calls)
        attributes = {
            "request.model": turn.model,
            "usage.input_tokens": turn.input_tokens or context,
            "usage.output_tokens": turn.output_tokens or (context and written // _CHARACTERS_A_TOKEN),
            "input.messages": turn.heard and _json([{"role": "user", "parts": _parts(turn.heard)}]),
            "output.messages": _json([{"role": "assistant", "parts": _parts(turn.text) + calls}]),
        }
        return self._span("chat", turn.model, span_id, parent, turn.seconds, attributes)

    def tool(self, call: Call, parent: str, call_id: str) -> Json:
        attributes = {
            "tool.name": call.tool,
            "tool.call.id": call_id,
            "tool.call.arguments": _payload(call.arguments),
            "tool.call.result": _payload(call.result or ""),
        }
        seconds = 0 if call.delegates else call.seconds
        span = self._span("execute_tool", call.tool, self.new_id(), parent, seconds, attributes)
        if call.failed:
            span["status"] = {"code": 2}
        return span

    def _span(
        self, operation: str, name: str | None, span_id: str, parent: str, seconds: float, values: Json
    ) -> Json:
        span = {
            "traceId": self.trace_id,
            "spanId": span_id,
            "parentSpanId": parent,
            "name": f"{operation} {name}" if name else operation,
            "startTimeUnixNano": str(self._now_ns),
            "attributes": [
                {
                    "key": f"gen_ai.{key}",
                    "value": {"intValue" if isinstance(value, int) else "stringValue": str(value)},
                }
                for key, value in {"operation.name": operation, **values}.items()
                if value or key == "tool.call.result"
            ],
        }
        self._now_ns += round(seconds * 1e9)
        self.end(span)
        self.spans.append(span)
        return span


def _parts(text: str) -> list[Json]:
    parts: list[Json] = []
    for index, piece in enumerate(MEDIUM.split(text)):
        if index % 2:
            kind, key = ("uri", "uri") if ":" in piece else ("blob", "content")
            parts.append({"type": kind, "modality": "image", key: piece})
        elif piece.strip():
            parts.append({"type": "text", "content": piece})
    return parts


def _payload(text: str) -> str:
    return _json(_parts(text)) if MEDIUM.search(text) else text


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
