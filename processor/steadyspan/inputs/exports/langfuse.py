"""Langfuse's observations, from its API, its page's download button or its exports to storage.

They become the spans that its SDK would have sent. The API's list of traces holds no observations.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct, convert

from steadyspan.inputs.exports.export import Export, Record, Types, unwrapped
from steadyspan.inputs.exports.values import as_json, from_json, mapping, new_span, others
from steadyspan.inputs.raw import FullSpan

_TYPES = (
    "generation", "span", "event", "agent", "tool", "chain", "retriever", "evaluator", "embedding",
    "guardrail",
)  # fmt: skip
_PREFIX = "langfuse.observation."
_TRACE_ROOT = "t-"  # Before a trace's id, this is Langfuse's own id for a span that stands for the trace.
_is_span_id = re.compile(r"[0-9a-f]{16}").fullmatch


class _Observation(Struct, gc=False):
    id: str
    trace_id: str
    type: str
    start_time: Any
    end_time: Any = None
    parent_observation_id: str | None = None
    name: str | None = None
    level: str | None = None
    status_message: str | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None
    model: str | None = None
    provided_model_name: str | None = None
    usage_details: Any = None
    session_id: str | None = None
    user_id: str | None = None


_KNOWN = frozenset(_Observation.__struct_fields__)


def _split(value: Record) -> Iterator[Any]:
    # The page's download has a trace's fields beside its observations. The API has them around those.
    if isinstance(value.get("trace"), dict) and "observations" in value:
        value = value["trace"] | {"observations": value["observations"]}
    for record in unwrapped(value, "id"):
        trace = _renamed(record) if "observations" in record else {}
        shared = {key: trace[key] for key in ("session_id", "user_id") if trace.get(key)}
        for item in trace["observations"] if trace else [record]:
            yield from _with_root(shared | _renamed(item), trace) if isinstance(item, dict) else [item]


def _with_root(observation: Record, trace: Record) -> Iterator[Record]:
    """Before OpenTelemetry, a trace had no root span, and any number of observations right under it."""
    own, trace_id = str(observation.get("id")), observation.get("trace_id")
    if trace_id and not observation.get("parent_observation_id"):
        about = {"trace": {key: value for key, value in trace.items() if key != "observations"}}
        if _is_span_id(own) or own.startswith(_TRACE_ROOT):
            observation |= about
        else:
            observation["parent_observation_id"] = root = f"{_TRACE_ROOT}{trace_id}"
            name = trace.get("name") or observation.get("trace_name") or "trace"
            start = observation.get("start_time")
            yield about | {
                "id": root,
                "trace_id": trace_id,
                "type": "SPAN",
                "name": name,
                "start_time": start,
            }
    yield observation


def _renamed(record: Record) -> Record:
    return {_snake_case(key): value for key, value in record.items() if value is not None}


@lru_cache(maxsize=1024)
def _snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()


def _span(record: Record) -> FullSpan:
    span = convert(record, _Observation)
    metadata, usage = mapping(span.metadata), _usage(record)
    resource, scope = mapping(metadata.pop("resourceAttributes", None)), mapping(metadata.pop("scope", None))
    own = {
        "type": span.type.strip().lower(),
        "level": span.level,
        "status_message": span.status_message,
        "model.name": span.model or span.provided_model_name,
        "usage_details": usage,
        "input": as_json(span.input),
        "output": as_json(span.output),
        **{f"metadata.{key}": value for key, value in metadata.items()},
    }
    if not _is_span_id(span.id):
        own["id"] = span.id
    return new_span(
        span.name,
        (span.trace_id, span.id, span.parent_observation_id),
        (span.start_time, span.end_time),
        others(record, _KNOWN, _PREFIX)
        | others(own, (), _PREFIX)
        | {"session.id": span.session_id or None, "user.id": span.user_id or None},
        status=span.level,
        message=span.status_message,
        resource=resource,
        scope=str(scope.get("name") or "langfuse-sdk"),
        scope_version=str(scope.get("version") or ""),
    )


def _usage(record: Record) -> Record:
    """Large integers may be text. Before `usage_details`, there were only the two counts."""
    if details := mapping(record.get("usage_details")):
        return {key: from_json(count) for key, count in details.items()}
    old = mapping(record.get("usage"))
    counts = {
        "input": old.get("input") or record.get("prompt_tokens") or record.get("input_usage"),
        "output": old.get("output") or record.get("completion_tokens") or record.get("output_usage"),
    }
    return {key: count for key, count in counts.items() if count and old.get("unit") in (None, "TOKENS")}


EXPORT = Export(
    "Langfuse",
    (
        rb'"type"\s*:\s*"(?:%b)"|\A\{\s*"trace"\s*:\s*\{\s*"id"' % "|".join(_TYPES).upper().encode(),
        rb'"(?:parent_observation_id|parentObservationId|usage_details|usageDetails|project_id|projectId)"\s*:',
    ),
    _span,
    _split,
    column=b"parent_observation_id",
    types=Types("type", f"{_PREFIX}type", _TYPES),
)
