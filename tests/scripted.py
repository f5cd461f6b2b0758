"""Scripted agents that emit GenAI spans through the real SDK, on a clock that only the script moves.

script = Script()
with script.agent("analyst", "Count last week's orders") as agent:
    agent.call("run_sql", {"query": "select 1"}, error="connection refused")
assert script.run["state"] == "stable"
"""

import json
import threading
from contextlib import contextmanager
from typing import NamedTuple

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from steadyspan import StabilityProcessor
from steadyspan.inputs.convert import to_json

PREFIX = "steadyspan."
STATES = ("stable", "warning", "unstable")


class Call(NamedTuple):
    """A tool call. Arguments and results that are not text are written as JSON."""

    tool: str
    arguments: object = ""
    result: object = ""
    error: str | None = None
    error_type: str = "ToolError"
    seconds: float = 0.4


class Turn(NamedTuple):
    """A model call as the agent's own loop knows it. Each message of the prompt is JSON text."""

    user_input: list
    prompt: list
    reply: str
    error: str | None
    error_type: str


def ours(span):
    """A span's steadyspan attributes, without their prefix."""
    return {
        key.removeprefix(PREFIX): value for key, value in span.attributes.items() if key.startswith(PREFIX)
    }


def worst(spans):
    """The worst state of some spans. It raises if there are none, or if one has no state."""
    return max((span.attributes[PREFIX + "state"] for span in spans), key=STATES.index)


def unseen(trace_id, span_id, *, is_remote):
    """A parent that no processor here sees start or end."""
    return trace.NonRecordingSpan(trace.SpanContext(trace_id, span_id, is_remote, trace.TraceFlags(1)))


def text_of(value):
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def tokens_in(text):
    return len(text.encode()) // 4


class Script:
    """A tracer provider with the processor on it. Other keywords are settings.

    `capture` is what the instrumentation records: "full", "tools" (arguments and results, but no messages),
    "messages" (model spans alone, as from a bare client) or "none" (all spans, no content).
    `cut` is the length limit of content attributes.
    """

    def __init__(self, capture="full", cut=None, **settings):
        self.capture, self.cut, self.settings = capture, cut, settings
        self.steps = {}  # By span id: the agent, and its `Turn` or `Call`.
        self.processor = StabilityProcessor(**settings)
        self._exporter = InMemorySpanExporter()
        provider = TracerProvider(shutdown_on_exit=False)
        provider.add_span_processor(self.processor)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._tracer = provider.get_tracer("scripted")
        self._now_ns = 1_750_000_000 * 10**9
        self._lock = threading.RLock()  # Spans end in the order of their end times, whatever the thread.

    def wait(self, seconds):
        with self._lock:
            self._now_ns += int(seconds * 1e9) + 1000
            return self._now_ns

    def start(self, name, attributes=None, parent=None):
        """Open a span under `parent`, or under the current span."""
        context = parent and trace.set_span_in_context(parent)
        return self._tracer.start_span(name, context, attributes=attributes, start_time=self.wait(0))

    def end(self, span, seconds=0.0, error=None, error_type="ToolError"):
        if error is not None:
            span.set_attribute("error.type", error_type)
            span.set_status(trace.StatusCode.ERROR, None if self.capture == "none" else error)
            event = {"exception.type": error_type, "exception.message": error}
            if self.capture != "none":
                span.add_event("exception", event, self._now_ns)
        with self._lock:
            span.end(self.wait(seconds))
        return span

    @contextmanager
    def span(self, name, attributes=None, parent=None, **ending):
        span = self.start(name, attributes, parent)
        with trace.use_span(span):
            yield span
        self.end(span, **ending)

    @contextmanager
    def agent(self, name="assistant", task="Do the job.", *, parent=None, attributes=None, **options):
        """One invocation of an agent, under a span of its own. Other keywords are those of `Agent`."""
        named = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, **(attributes or {})}
        with self.span(f"invoke_agent {name}", named, parent) as span:
            yield Agent(self, task, span, name=name, **options)

    @property
    def spans(self):
        assert self.processor.errors == 0
        return self._exporter.get_finished_spans()

    @property
    def annotated(self):
        return [span for span in self.spans if PREFIX + "state" in span.attributes]

    @property
    def runs(self):
        return [ours(span) for span in self.spans if span.attributes.get(PREFIX + "scope") == "run"]

    @property
    def run(self):
        (only,) = self.runs
        return only

    def root_ids(self):
        """By span id, the id of its topmost ancestor in this process."""
        roots = {}
        for span in sorted(self.spans, key=lambda span: span.start_time):
            own, parent = span.context.span_id, span.parent
            roots[own] = roots.get(parent.span_id, parent.span_id) if parent and not parent.is_remote else own
        return roots

    def otlp(self, spans=None):
        """The spans as a line of OTLP/JSON, as if there had been no processor."""
        request = encode_spans(self.spans if spans is None else spans)
        for resource in request.resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                for attribute in [found for found in span.attributes if found.key.startswith(PREFIX)]:
                    span.attributes.remove(attribute)
        return to_json(request.SerializeToString()) + b"\n"


class Agent:
    """Takes turns under the current span. Its context grows by what it says and reads.

    `voice()` gives the text of a turn that names none. `window` is how many of the latest messages a model
    span repeats.
    """

    def __init__(self, script, task, span=None, voice=str, window=60, name=None, system=None):
        self.script, self.span, self.voice, self.window, self.name = script, span, voice, window, name
        self.context = 900  # The system prompt and the tools' definitions.
        self.history, self.steps, self.models = [], [], []
        self._user_input = []  # Since the last turn.
        if system:
            self._remember("system", [{"type": "text", "content": system}])
        self.hear(task)

    def hear(self, text):
        self._user_input.append(text)
        self._remember("user", [{"type": "text", "content": text}])

    def compact(self, summary, context):
        """Replace all but the task with a summary."""
        del self.history[1:]
        self._remember("assistant", [{"type": "text", "content": summary}])
        self.context = context

    def think(
        self, say=None, calls=(), *, usage=None, error=None, error_type="APIError", attributes=None, span=None
    ):
        """One model call. `usage` replaces the true token counts, by the names under `gen_ai.usage.`.
        `span` is the call's span, if that was opened earlier."""
        say = self.voice() if say is None else say
        parts = [{"type": "text", "content": say}] if say else []
        for index, call in enumerate(calls):
            asked = {"id": self._call_id(index, 1), "name": call.tool, "arguments": call.arguments}
            parts.append({"type": "tool_call", **asked})
        named = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
        span = span or self.script.start("chat gpt-4o", named)
        shown = self.history[:1] + self.history[1:][-self.window :]
        self._content(span, ("full", "messages"), {"gen_ai.input.messages": f"[{','.join(shown)}]"})
        if error is None:
            read = self.context
            self._remember("assistant", parts)
            true = {"input_tokens": read, "output_tokens": self.context - read}
            usage = true if usage is None else usage
            span.set_attributes({f"gen_ai.usage.{name}": count for name, count in usage.items()})
            span.set_attribute("gen_ai.response.finish_reasons", ["tool_calls" if calls else "stop"])
            self._content(span, ("full", "messages"), {"gen_ai.output.messages": f"[{self.history[-1]}]"})
        span.set_attributes(attributes or {})
        self.script.steps[span.context.span_id] = self, Turn(self._user_input, shown, say, error, error_type)
        self._user_input = []
        self.models.append(span)
        self.steps.append(self.script.end(span, 2.0, error, error_type))
        return span

    def begin(self, call, index=0):
        """Open the span of a call that the last turn asked for."""
        if self.script.capture == "messages":
            return None
        named = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.tool}
        span = self.script.start(f"execute_tool {call.tool}", named)
        span.set_attribute("gen_ai.tool.call.id", self._call_id(index))
        self._content(span, ("full", "tools"), {"gen_ai.tool.call.arguments": text_of(call.arguments)})
        return span

    def finish(self, span, call, index=0):
        reply = text_of(call.result) if call.error is None else f"Error: {call.error}"
        self._remember(
            "tool", [{"type": "tool_call_response", "id": self._call_id(index), "response": reply}]
        )
        if span is None:
            self.script.wait(call.seconds)
            return
        if call.error is None:
            self._content(span, ("full", "tools"), {"gen_ai.tool.call.result": reply})
        self.script.steps[span.context.span_id] = self, call
        self.steps.append(self.script.end(span, call.seconds, call.error, call.error_type))

    def turn(self, *calls, say=None, **model):
        """A model call and the tools that it asks for, which run side by side and end last to first."""
        self.think(say, calls, **model)
        opened = [(self.begin(call, index), call, index) for index, call in enumerate(calls)]
        for one in reversed(opened):
            self.finish(*one)

    def call(
        self, tool, arguments="", result="", error=None, *, error_type="ToolError", seconds=0.4, **model
    ):
        """A turn with one tool call."""
        self.turn(Call(tool, arguments, result, error, error_type, seconds), **model)

    @contextmanager
    def calling(self, call):
        """A turn whose tool span stays open and current, for work that is done under it."""
        self.think(calls=[call])
        span = self.begin(call)
        with trace.use_span(span or trace.get_current_span()):
            yield
        self.finish(span, call)

    def tokens(self, first=1, last=None):
        """What the model spans report, from one turn to another, both counted from 1."""
        keys = "gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"
        return sum(span.attributes.get(key, 0) for span in self.models[first - 1 : last] for key in keys)

    def _call_id(self, index, ahead=0):
        return f"call_{len(self.models) + ahead}_{index}"

    def _remember(self, role, parts):
        self.history.append(text_of({"role": role, "parts": parts}))
        self.context += tokens_in(self.history[-1])

    def _content(self, span, captures, attributes):
        if self.script.capture in captures:
            span.set_attributes({key: text[: self.script.cut] for key, text in attributes.items()})
