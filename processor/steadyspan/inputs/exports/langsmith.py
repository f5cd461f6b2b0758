"""LangSmith's runs, from `list_runs()` as JSON, its API or its bulk export.

Export whole traces, not just their root runs. semconv/dialects/langsmith.yaml reads the resulting spans.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, convert

from steadyspan.inputs.exports.export import Export, Record, Types, unwrapped
from steadyspan.inputs.exports.values import as_json, from_json, mapping, new_span, others
from steadyspan.inputs.raw import FullSpan

_TYPES = "llm", "chain", "tool", "retriever", "embedding", "prompt", "parser"
_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "function"}


class _Run(Struct, gc=False):
    id: Any
    run_type: str
    start_time: Any
    end_time: Any = None
    trace_id: Any = None
    parent_run_id: Any = None
    name: str | None = None
    error: str | None = None
    inputs: Any = None
    outputs: Any = None
    extra: Any = None
    events: Any = None


_KNOWN = frozenset({*_Run.__struct_fields__, "child_runs"})


def _split(value: Any) -> Iterator[Any]:
    for run in unwrapped(value, "run_type"):
        yield run
        if isinstance(run, dict):
            yield from _split(run.get("child_runs") or [])


def _span(record: Record) -> FullSpan:
    run = convert(record, _Run)
    run.run_type = run.run_type.strip().lower()
    extra = dict(mapping(run.extra))
    metadata, inputs, outputs = mapping(extra.pop("metadata", None)), run.inputs, run.outputs
    attributes = others(record, _KNOWN, "langsmith.")
    if run.run_type == "llm":
        inputs, outputs = mapping(inputs), mapping(outputs)
        attributes |= _call(record, metadata, outputs)
        if isinstance(messages := inputs.get("messages"), list):
            # LangChain's models take a batch of conversations, and make a run for each.
            is_batch = len(messages) == 1 and isinstance(messages[0], list)
            inputs["messages"] = list(map(_message, messages[0] if is_batch else messages))
    elif run.run_type == "tool" and (wrapped := mapping(outputs)).keys() == {"output"}:
        outputs = wrapped["output"]
    own: Record = {"id": str(run.id), "run_type": run.run_type, "metadata": metadata, "extra": extra}
    if run.run_type == "chain" and (not run.parent_run_id or run.name == metadata.get("lc_agent_name")):
        own["agent"] = run.name
    content = {"input.value": inputs, "output.value": outputs}
    events = [dict(event) for event in from_json(run.events) or ()]
    # The order begins with the root's start and its id.
    root = run.trace_id or (record.get("dotted_order") or "").partition(".")[0][-36:] or run.id
    return new_span(
        run.name,
        (root, run.id, run.parent_run_id),
        (run.start_time, run.end_time),
        attributes
        | others(own, (), "langsmith.")
        | {k: as_json(v) for k, v in others(content, (), "").items()},
        status="error" if run.error else None,
        message=run.error,
        events=[(str(event.pop("name", "")), event.pop("time", None), event) for event in events],
        scope="langsmith",
    )


def _call(run: Record, metadata: Record, outputs: Record) -> Record:
    """The server adds up a run's tokens. Until it has, they are where the client put them."""
    reply = outputs
    if isinstance(generation := _first(_first(outputs.get("generations"))), dict):
        generation["message"] = _message(generation.get("message") or ["ai", generation.get("text")])
        reply = mapping(generation["message"])
    usage = mapping(metadata.get("usage_metadata") or reply.get("usage_metadata"))
    cache = mapping(run.get("prompt_token_details") or usage.get("input_token_details"))
    return {
        "gen_ai.provider.name": metadata.get("ls_provider"),
        "gen_ai.request.model": metadata.get("ls_model_name"),
        "gen_ai.usage.input_tokens": _count(run.get("prompt_tokens")) or usage.get("input_tokens"),
        "gen_ai.usage.output_tokens": _count(run.get("completion_tokens")) or usage.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": cache.get("cache_read"),
        "gen_ai.usage.cache_write.input_tokens": cache.get("cache_creation"),
    }


def _count(value: Any) -> int | None:
    return int(value) if value and value == value else None  # A dataframe has floats, and NaN for a gap.


def _first(values: Any) -> Any:
    return values[0] if isinstance(values, list) and values else values


def _message(message: Any) -> Any:
    """A LangChain message, in any of the forms in which it is saved, with a role as other messages have."""
    if isinstance(message, list) and len(message) == 2:
        return {"role": _ROLES.get(message[0], message[0]), "content": message[1]}
    if not isinstance(message, dict) or "role" in message:
        return message
    fields = message.get("kwargs") or message.get("data") or message
    kind = message["id"][-1] if "lc" in message else message.get("type", "")
    role = _ROLES.get(kind.removesuffix("Chunk").removesuffix("Message").lower())
    return {"role": role, **fields} if role else fields if "role" in fields else message


EXPORT = Export(
    "LangSmith",
    (
        rb'"(?:run_type"\s*:\s*"(?:%b)"|dotted_order"\s*:\s*"\d)' % "|".join(_TYPES).encode(),
        rb'"(?:dotted_order|parent_run_id|inputs|serialized)"\s*:',
    ),
    _span,
    _split,
    column=b"run_type",
    types=Types("run_type", "langsmith.run_type", _TYPES),
)
