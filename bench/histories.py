"""The recorded runs as OpenAI-style histories, whole or cut at a few points, and stretches of their text."""

import json
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from steadyspan.inputs.files import Inputs

Message = dict[str, Any]

CUTS = (0.3, 0.5, 0.7)  # Shares of an agent's turns.
LEAST_TURNS = 5
NEXT_CALLS = 5

_HAN = re.compile("[\u4e00-\u9fff]")


class Cut(NamedTuple):
    source: str
    trace_id: str
    history: list[Message]
    next_arguments: list[str]


def cuts(data: Path) -> Iterator[Cut]:
    """Each history up to a few points, with the calls that came next."""
    for source, trace_id, history in _recorded((data / "runs").glob("*.jsonl.zst")):
        for before, after in _split(history):
            yield Cut(source, trace_id, before, after)


def histories(data: Path, per_set: int | None) -> list[list[Message]]:
    """Those of the first runs of each set, old and recent."""
    files = [file for folder in ("runs", "recent") for file in (data / folder).glob("*.jsonl.zst")]
    return [history for _, _, history in _recorded(files, per_set)]


def stretches(recorded: list[list[Message]], length: int, *, chinese: bool = False) -> list[str]:
    """The messages' texts in distinct pieces of one length, shuffled. A Chinese one is more than half Han."""
    texts = [
        m["content"] for history in recorded for m in history if not (chinese and m["content"].isascii())
    ]
    pieces = {text[at : at + length] for text in texts for at in range(0, len(text) - length + 1, length)}
    found = sorted(piece for piece in pieces if not chinese or 2 * len(_HAN.findall(piece)) > length)
    return random.Random(0).sample(found, len(found))


def _recorded(files: Iterable[Path], per_file: int | None = None) -> Iterator[tuple[str, str, list[Message]]]:
    """Each history, after its set and its trace id."""
    for file in sorted(files):
        with Inputs([file]) as inputs:
            for batch in islice(inputs.batches(), per_file):
                (resource,) = json.loads(batch.json())["resourceSpans"]
                spans = [span for scope in resource["scopeSpans"] for span in scope["spans"]]
                for history in _histories(spans):
                    yield file.name.partition(".")[0], spans[0]["traceId"], history


def _split(history: list[Message]) -> Iterator[tuple[list[Message], list[str]]]:
    turns = [index for index, message in enumerate(history) if message["role"] == "assistant"]
    for turn in sorted({int(share * len(turns)) for share in CUTS}):
        later = history[turns[turn] :]
        calls = [call["function"]["arguments"] for message in later for call in message.get("tool_calls", ())]
        if turn >= LEAST_TURNS and calls:
            yield history[: turns[turn]], calls[:NEXT_CALLS]


def _histories(spans: list[dict[str, Any]]) -> list[list[Message]]:
    """One for each agent."""
    values = {s["spanId"]: {a["key"]: a["value"].get("stringValue") for a in s["attributes"]} for s in spans}
    histories: dict[str, list[Message]] = defaultdict(list)
    for span in spans:
        own, parent = values[span["spanId"]], values.get(span.get("parentSpanId"), {})
        if own["gen_ai.operation.name"] == "chat":
            history = histories[parent["gen_ai.agent.name"]]
            if "gen_ai.system_instructions" in own and not history:
                history.append(_message("system", json.loads(own["gen_ai.system_instructions"])))
            for key in ("gen_ai.input.messages", "gen_ai.output.messages"):
                history += [_message(m["role"], m["parts"]) for m in json.loads(own.get(key, "[]"))]
        elif own["gen_ai.operation.name"] == "execute_tool":
            result = {
                "tool_call_id": own["gen_ai.tool.call.id"],
                "content": own.get("gen_ai.tool.call.result", ""),
            }
            histories[parent["gen_ai.agent.name"]].append({"role": "tool", **result})
    return [history for history in histories.values() if any(m["role"] == "assistant" for m in history)]


def _message(role: str, parts: list[dict[str, Any]]) -> Message:
    message: Message = {"role": role, "content": "\n".join(p["content"] for p in parts if "content" in p)}
    for part in parts:
        if part["type"] == "tool_call":
            function = {"name": part["name"], "arguments": part["arguments"]}
            message.setdefault("tool_calls", []).append(
                {"id": part["id"], "type": "function", "function": function}
            )
    return message
