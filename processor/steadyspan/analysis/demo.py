"""Scripted agents under a real tracer provider. They need no network or key, and their clock is made up."""

import json
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import Span, StatusCode, Tracer
from rich.text import Text

from steadyspan.analysis import terminal
from steadyspan.output import replacing
from steadyspan.sdk.processor import StabilityProcessor
from steadyspan.settings import Settings

_MODEL = "gpt-4o"
_WORDS = (
    "checkout latency rose after deploy cache misses doubled region west payment retries queue depth fell "
    "index rebuilt replica lag orders table lock waits cleared pool size raised alert fired rollback began"
)


class Script:
    """Emits what an instrumented agent would: GenAI spans, with a context that grows by what is said."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._random = random.Random(0)
        self._now_ns = time.time_ns() - 600 * 10**9
        self._context = 0
        self._user_input: str | None = None

    def prose(self, words: int) -> str:
        """Text that has not been seen before."""
        return " ".join(self._random.choices(_WORDS.split(), k=words))

    @contextmanager
    def agent(self, name: str, task: str) -> Iterator[Span]:
        outer, self._context, self._user_input = self._context, 1800, task
        with self._span("invoke_agent", name, {"gen_ai.agent.name": name}, seconds=0) as span:
            yield span
        self._context = outer

    def say(self, text: str, *, reading: int = 0) -> None:
        """One model call, after `reading` more tokens have entered the context."""
        self._context += reading
        attributes = {
            "gen_ai.request.model": _MODEL,
            "gen_ai.usage.input_tokens": self._context,
            "gen_ai.usage.output_tokens": 30 + len(text) // 4,
            "gen_ai.output.messages": _message("assistant", text),
        }
        if self._user_input:
            attributes["gen_ai.input.messages"], self._user_input = _message("user", self._user_input), None
        with self._span("chat", _MODEL, attributes, seconds=2):
            self._context += 30 + len(text) // 4

    def call(self, tool: str, arguments: dict[str, Any], result: str, *, error: bool = False) -> None:
        attributes = {"gen_ai.tool.name": tool, "gen_ai.tool.call.arguments": json.dumps(arguments)}
        with self._span("execute_tool", tool, attributes, seconds=1) as span:
            if error:
                span.set_status(StatusCode.ERROR, result)
            else:
                span.set_attribute("gen_ai.tool.call.result", result)
        self._context += len(result) // 4

    @contextmanager
    def _span(self, operation: str, target: str, attributes: dict[str, Any], seconds: int) -> Iterator[Span]:
        self._now_ns += 10**6
        with self._tracer.start_as_current_span(
            f"{operation} {target}",
            attributes={"gen_ai.operation.name": operation, **attributes},
            start_time=self._now_ns,
            end_on_exit=False,
        ) as span:
            yield span
        self._now_ns += seconds * 10**9 + 10**6
        span.end(self._now_ns)


def _message(role: str, text: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _research(script: Script, pages: int) -> None:
    for page in range(pages):
        script.say(f"Reading page {page + 1} on checkout latency. So far: {script.prose(15)}")
        script.call("read_page", {"page": page + 1}, script.prose(250))


def healthy(script: Script) -> None:
    """Pages through a long incident log, and learns something at each turn."""
    with script.agent("researcher", "Find out why checkout latency rose after the deploy."):
        _research(script, 20)
        script.say("Checkout latency rose because cache misses doubled after the deploy.")


def retry_storm(script: Script) -> None:
    """Keeps sending a query to a database that is down."""
    with script.agent("analyst", "Count the orders hit by checkout latency after the deploy.") as span:
        _research(script, 3)
        for attempt in range(12):
            script.say("" if attempt else "Now I will count the orders.")
            message = f"connection refused by orders-db:5432 (request {48213 + 37 * attempt})"
            script.call("run_sql", {"query": "SELECT count(*) FROM orders"}, message, error=True)
        span.set_status(StatusCode.ERROR, "gave up")


def tool_loop(script: Script) -> None:
    """Rewords one search again and again, and gets the same hits."""
    with script.agent("support", "Find the runbook for checkout latency."):
        hits = script.prose(200)
        for _ in range(12):
            script.say("")
            script.call("search_docs", {"query": f"runbook {script.prose(2)}"}, hits)


def context_spiral(script: Script) -> None:
    """Feeds its whole history back to itself, so that each turn adds twice as much as the last."""
    with script.agent("summariser", "Summarise the checkout latency incident.") as span:
        for turn in range(11):
            script.say(script.prose(30), reading=60 * 2**turn)
        span.set_status(StatusCode.ERROR, "context window exceeded")


def delegation_loop(script: Script) -> None:
    """Two agents hand one ticket back and forth."""
    with script.agent("front_desk", "Refund the order that was charged twice at checkout."):
        for _ in range(10):
            for name, other in ("billing", "shipping"), ("shipping", "billing"):
                with script.agent(name, "Refund the order that was charged twice at checkout."):
                    script.say(f"Refunding this order is a matter for {other}, so I am passing it on.")
                    script.call(f"transfer_to_{other}", {}, f"Transferred to {other}.")


SCRIPTS: tuple[Callable[[Script], None], ...] = (
    healthy,
    retry_storm,
    tool_loop,
    context_spiral,
    delegation_loop,
)


def play(scripts: Sequence[Callable[[Script], None]], settings: Settings) -> Sequence[ReadableSpan]:
    """Run the scripts, and return the spans as an exporter received them."""
    exporter = InMemorySpanExporter()
    provider = TracerProvider(ALWAYS_ON, Resource({"service.name": "steadyspan-demo"}))
    provider.add_span_processor(StabilityProcessor(settings))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    script = Script(provider.get_tracer("steadyspan.demo"))
    for act in scripts:
        act(script)
    provider.shutdown()
    return exporter.get_finished_spans()


def to_otlp(spans: Sequence[ReadableSpan]) -> bytes:
    """One line of OTLP/JSON."""
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    from steadyspan.inputs.convert import to_json

    return to_json(encode_spans(spans).SerializeToString()) + b"\n"


def demo(settings: Settings, output: Path | None, out: TextIO, options: Sequence[str | Path] = ()) -> None:
    """Print what the span processor wrote on each run's root. `options` gave the settings."""
    spans, console = play(SCRIPTS, settings), terminal.console(out)
    console.print(
        "Scripted agents ran under a tracer provider. StabilityProcessor wrote on their root spans:\n"
    )
    roots = [dict(span.attributes or {}) for span in spans if span.parent is None]
    for act, root in zip(SCRIPTS, roots, strict=False):
        ours: dict[str, Any] = {key.removeprefix("steadyspan."): value for key, value in root.items()}
        console.print(Text.assemble((ours["gen_ai.agent.name"], "bold"), f": {act.__doc__}"))
        tokens = ours["tokens.input"] + ours["tokens.output"]
        spend = f"  {ours['turns']} turns, {tokens:,} tokens, {ours['tokens.wasted']:,} wasted"
        verdict = (f"{ours['state']}: {ours['pattern']}", terminal.STATE_STYLES[ours["state"]])
        console.print(Text.assemble("  ", verdict, spend))
        if "evidence" in ours:
            console.print(Text.assemble(f"  {ours['evidence']}\n  ", (ours["suggestion"], "cyan")))
        console.print()
    if output:
        with replacing(output) as stream:
            stream.write(to_otlp(spans))
    saved = terminal.for_shell(output or "demo.jsonl", *options)
    console.print("Next:" if output else f"Next:\n  steadyspan demo -o {saved}", soft_wrap=True)
    console.print(f"  steadyspan explain {saved}\n  steadyspan report {saved} -o report.html", soft_wrap=True)
