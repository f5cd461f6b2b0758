"""Protobuf export requests for bench/serve.py. A span without content is about 390 bytes."""

import json
import random
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from steadyspan.gateway.protocol import TRACES
from steadyspan.inputs.convert import to_protobuf
from steadyspan.inputs.files import Inputs

BATCH = 512  # As the SDK's batch processor sends them.
TURNS = 10
_ID_PREFIX = b"\xfeRUN"  # The start of each trace id, which is replaced so that no span is ever sent twice.
_chance = random.Random(1)
_WORDS = ["".join(_chance.choices("etaoinshrdlucmfwypvbgk", k=_chance.randint(2, 9))) for _ in range(5000)]
_FREQUENCIES = [1 / rank for rank in range(1, 5001)]
_passes = count(1)
dumps = partial(json.dumps, ensure_ascii=False)
_CHINESE = {**{letter: 0x4E00 + 97 * letter for letter in range(97, 123)}, 32: None}


class Content(NamedTuple):
    result_words: int = 170  # About 1 KB.
    chinese: bool = False

    def text(self, words: int) -> str:
        latin = " ".join(_chance.choices(_WORDS, _FREQUENCIES, k=words))
        return latin.translate(_CHINESE) if self.chinese else latin


def run_of(others: int, content: Content | None, turns: int = TURNS) -> Iterator[Span]:
    """An agent's spans as they end. Each step has `others` HTTP or database spans below it."""
    trace_id, root, now = _ID_PREFIX + _chance.randbytes(12), _chance.randbytes(8), 1_700_000_000 * 10**9

    def spans(name: str, seconds: int, attributes: dict, own: bytes = b"") -> Iterator[Span]:
        span_id, start = own or _chance.randbytes(8), now - seconds * 10**9
        for index in range(others):
            call = {
                "http.request.method": "POST",
                "url.full": f"https://api.example.com/v1/items/{_chance.randrange(10**6)}",
                "server.address": "api.example.com",
                "server.port": 443,
                "http.response.status_code": 200,
                "network.protocol.version": "1.1",
                "user_agent.original": "python-httpx/0.28.1",
                "http.response.body.size": _chance.randrange(10**4),
            }
            yield _span(trace_id, _chance.randbytes(8), span_id, "POST", start, now - 999 + index, call)
        yield _span(trace_id, span_id, b"" if own else root, name, start, now, attributes)

    history = [{"role": "user", "parts": [{"type": "text", "content": content.text(40) if content else ""}]}]
    for turn in range(turns):
        call_id = f"call_{_chance.randbytes(8).hex()}"
        chat = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.request.temperature": 0.2,
            "gen_ai.response.model": "gpt-4o-2024-08-06",
            "gen_ai.response.id": f"chatcmpl-{_chance.randbytes(12).hex()}",
            "gen_ai.response.finish_reasons": ["tool_calls"],
            "gen_ai.usage.input_tokens": 900 + 350 * turn + _chance.randrange(50),
            "gen_ai.usage.output_tokens": _chance.randrange(40, 120),
            "server.address": "api.openai.com",
        }
        name = _chance.choice(["search", "read_file", "run_sql"])
        tool = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call_id,
            "gen_ai.tool.description": f"Use {name} to find out what the user asked for.",
        }
        if content:
            arguments, result = dumps({"query": content.text(6)}), content.text(content.result_words)
            call = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
            reply = {"role": "assistant", "parts": [{"type": "text", "content": content.text(35)}, call]}
            chat |= {
                "gen_ai.input.messages": dumps(history),
                "gen_ai.output.messages": dumps([reply]),
            }
            tool |= {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
            answer = {"type": "tool_call_response", "id": call_id, "response": result}
            history += [reply, {"role": "tool", "parts": [answer]}]
        now += 3 * 10**9 + _chance.randrange(10**6)
        yield from spans("chat gpt-4o", 3, chat)
        now += 10**9 + _chance.randrange(10**6)
        yield from spans(f"execute_tool {name}", 1, tool)
    now += 10**6
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "helper"}
    yield from spans("invoke_agent helper", 4 * turns + 1, agent, root)


def _span(
    trace_id: bytes, span_id: bytes, parent: bytes, name: str, start: int, end: int, values: dict
) -> Span:
    def wrap(value: object) -> dict:
        if isinstance(value, list):
            return {"array_value": {"values": [wrap(item) for item in value]}}
        return {{str: "string_value", int: "int_value", float: "double_value"}[type(value)]: value}

    ids = {"trace_id": trace_id, "span_id": span_id, "parent_span_id": parent, "flags": 0x101}
    attributes = [{"key": key, "value": wrap(value)} for key, value in values.items()]
    return Span(name=name, start_time_unix_nano=start, end_time_unix_nano=end, attributes=attributes, **ids)


def requests_of(spans: list[Span], size: int = BATCH) -> list[bytes]:
    resource = {"attributes": [{"key": "service.name", "value": {"string_value": "support-bot"}}]}
    batches = (spans[start : start + size] for start in range(0, len(spans), size))
    scopes = ([{"scope": {"name": "app"}, "spans": batch}] for batch in batches)
    envelopes = (TRACES.request(resource_spans=[{"resource": resource, "scope_spans": s}]) for s in scopes)
    return [envelope.SerializeToString() for envelope in envelopes]


class Traffic(NamedTuple):
    requests: list[bytes]
    spans: int

    def fresh(self) -> list[bytes]:
        prefix = next(_passes).to_bytes(len(_ID_PREFIX))
        return [request.replace(_ID_PREFIX, prefix) for request in self.requests]


def traffic(
    runs: int, together: int, others: int = 0, content: Content | None = None, turns: int = TURNS
) -> Traffic:
    """Runs that go on `together` at a time, so that their spans take turns."""
    spans = []
    for _ in range(runs // together):
        group = [run_of(others, content, turns) for _ in range(together)]
        while steps := [span for run in group for span in islice(run, others + 1)]:
            spans += steps
    return Traffic(requests_of(spans), len(spans))


def captured(data: Path) -> Traffic:
    """What real frameworks emit, in all their dialects: one request for each capture."""
    requests, spans = [], 0
    for path in sorted(data.glob("captures/*/*.zst")):
        with Inputs([path]) as inputs:
            request = TRACES.request.FromString(
                b"".join(to_protobuf(part.json()) for part in inputs.batches())
            )
        for span in (
            span for part in request.resource_spans for scope in part.scope_spans for span in scope.spans
        ):
            span.trace_id, spans = _ID_PREFIX + span.trace_id[len(_ID_PREFIX) :], spans + 1
        requests.append(request.SerializeToString())
    return Traffic(requests, spans)
