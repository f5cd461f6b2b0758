"""What it costs to read a span in each dialect, and whether a turn costs more as the history grows."""

import json
import random
import statistics
import string
import time
from collections.abc import Iterator
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from harness import Row, data_folder, race, show
from steadyspan import Settings, StabilityProcessor
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.files import Inputs

WINDOW = 5  # Turns timed on each side of turn 10 and of turn 500.


def rows(data: Path) -> Iterator[Row]:
    yield long_history()
    for stack in sorted((data / "captures").glob("*/healthy.jsonl.zst")):
        if "-plus-" not in stack.parent.name and "-handled" not in stack.parent.name:
            yield reading(stack)


def reading(capture: Path) -> Row:
    """Reading a capture's spans, their text included, beside the SDK's cost of only recording them."""
    with Inputs([capture]) as inputs:
        spans = list(inputs.spans())
    for span in spans:  # The SDK stores a sequence as a tuple.
        span.attributes.update({k: tuple(v) for k, v in span.attributes.items() if isinstance(v, list)})
    spans *= 10
    read, tracer = Reader(Settings()).read, TracerProvider().get_tracer("bench")

    def ours() -> None:
        for span in spans:
            read(span)

    def bare() -> None:
        for span in spans:
            recording = tracer.start_span(span.name, attributes=span.attributes)
            for name, attributes in span.events:
                recording.add_event(name, attributes)
            recording.end()

    return Row("reading a span", capture.parent.name, "bare SDK span", *race(ours, bare, units=len(spans)))


def long_history(rounds: int = 9) -> Row:
    """The time to end a model span and its tool span, in a run that repeats its whole history each turn."""
    provider = TracerProvider()
    provider.add_span_processor(StabilityProcessor(Settings()))
    pairs = [_late_and_early(provider.get_tracer("bench"), random.Random(seed)) for seed in range(rounds)]
    late, early = sorted(pairs, key=lambda pair: pair[0] / pair[1])[rounds // 2]
    return Row("span processor", "turn 500, whole history repeated", "turn 10", late, early)


def _late_and_early(tracer: trace.Tracer, chance: random.Random) -> tuple[float, float]:
    def words(count: int) -> str:
        return " ".join("".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(count))

    def ending(attributes: dict[str, str | int]) -> float:
        span = tracer.start_span("step", attributes=attributes)
        started = time.thread_time()
        span.end()
        return time.thread_time() - started

    history = [json.dumps({"role": "user", "parts": [{"type": "text", "content": words(30)}]})]
    seconds = []
    with tracer.start_as_current_span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        for turn in range(500 + WINDOW):
            arguments, result = {"query": words(4)}, words(70)
            call = {"type": "tool_call", "id": f"c{turn}", "name": "search", "arguments": arguments}
            reply = {"role": "assistant", "parts": [{"type": "text", "content": words(15)}, call]}
            answer = {"type": "tool_call_response", "id": f"c{turn}", "response": result}
            model = {
                "gen_ai.operation.name": "chat",
                "gen_ai.usage.input_tokens": 500 + 200 * turn,
                "gen_ai.usage.output_tokens": 40,
                "gen_ai.input.messages": f"[{', '.join(history)}]",
                "gen_ai.output.messages": json.dumps([reply]),
            }
            tool = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": "search",
                "gen_ai.tool.call.arguments": json.dumps(arguments),
                "gen_ai.tool.call.result": result,
            }
            seconds.append(ending(model) + ending(tool))
            history += [json.dumps(reply), json.dumps({"role": "tool", "parts": [answer]})]
    return statistics.median(seconds[-2 * WINDOW :]), statistics.median(seconds[10 - WINDOW : 10 + WINDOW])


if __name__ == "__main__":
    show(rows(data_folder()))
