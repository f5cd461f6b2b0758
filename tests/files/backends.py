"""Writes raw spans as each backend would. tests/exports checks the same formats against the real programs."""

import base64
import json
import uuid
from datetime import UTC, datetime, timedelta

from steadyspan.inputs import otlp_json, otlp_writer

EPOCH = datetime.fromtimestamp(0, UTC)


def raw_spans(requests):
    return [span for request in requests for span in otlp_json.read_spans(json.dumps(request).encode())]


def hex_id(number):
    return f"{number:016x}" if number else None


def base64_id(number, size=8):
    return base64.b64encode(number.to_bytes(size)).decode() if number else None


def date(ns):
    return (EPOCH + timedelta(microseconds=ns // 1000)).isoformat()


def get(span, key):
    return span.attributes.get(f"gen_ai.{key}")


def kind(span, model, tool, agent):
    return {"chat": model, "execute_tool": tool}.get(get(span, "operation.name"), agent)


def name(span):
    return get(span, "tool.name") or get(span, "agent.name") or span.name


def content(span, side):
    text = get(span, f"{side}.messages") or get(
        span, f"tool.call.{'arguments' if side == 'input' else 'result'}"
    )
    if get(span, f"{side}.messages"):
        return {"messages": json.loads(text)} if side == "input" else {"output": json.loads(text)}
    return text


def jaeger(span):
    tags = span.attributes | ({"error": True, "otel.status_description": span.error} if span.error else {})
    ids = {"traceID": span.trace_id.hex().lstrip("0"), "spanID": hex_id(span.span_id)}
    parent = {"refType": "CHILD_OF", **ids, "spanID": hex_id(span.parent_id)}
    one = ids | {
        "operationName": span.name,
        "references": [parent] if span.parent_id else [],
        "startTime": span.start_ns // 1000,
        "duration": span.end_ns // 1000 - span.start_ns // 1000,
        "tags": [{"key": key, "value": value} for key, value in tags.items()],
        "processID": "p1",
    }
    return {"traceID": ids["traceID"], "spans": [one], "processes": {"p1": {"serviceName": span.service}}}


def zipkin(span):
    tags = {key: str(value) for key, value in span.attributes.items()}
    return {
        "traceId": span.trace_id.hex(),
        "id": hex_id(span.span_id),
        "parentId": hex_id(span.parent_id),
        "name": span.name,
        "timestamp": span.start_ns // 1000,
        "duration": span.end_ns // 1000 - span.start_ns // 1000,
        "localEndpoint": {"serviceName": span.service},
        "tags": tags | ({"error": span.error} if span.error else {}),
    }


def console(span):
    return {
        "name": span.name,
        "context": {"trace_id": f"0x{span.trace_id.hex()}", "span_id": f"0x{span.span_id:016x}"},
        "kind": "SpanKind.INTERNAL",
        "parent_id": f"0x{span.parent_id:016x}" if span.parent_id else None,
        "start_time": date(span.start_ns),
        "end_time": date(span.end_ns),
        "status": {"status_code": "ERROR" if span.error else "UNSET", "description": span.error},
        "attributes": span.attributes,
    }


def phoenix(span):
    return {
        "name": span.name,
        "span_kind": "UNKNOWN",
        "parent_id": hex_id(span.parent_id),
        "start_time": date(span.start_ns),
        "end_time": date(span.end_ns),
        "status_code": "ERROR" if span.error else "UNSET",
        "status_message": span.error,
        "context.span_id": hex_id(span.span_id),
        "context.trace_id": span.trace_id.hex(),
        "attributes.gen_ai": {key.removeprefix("gen_ai."): value for key, value in span.attributes.items()},
    }


def langfuse(span):
    usage = {side: get(span, f"usage.{side}_tokens") for side in ("input", "output")}
    return {
        "id": hex_id(span.span_id),
        "trace_id": span.trace_id.hex(),
        "parent_observation_id": hex_id(span.parent_id) or "",
        "type": kind(span, "GENERATION", "TOOL", "AGENT"),
        "name": name(span),
        "start_time": date(span.start_ns).replace("T", " ").removesuffix("+00:00"),
        "end_time": date(span.end_ns).replace("T", " ").removesuffix("+00:00"),
        "level": "ERROR" if span.error else "DEFAULT",
        "status_message": span.error,
        "input": get(span, "input.messages") or content(span, "input"),
        "output": get(span, "output.messages") or content(span, "output"),
        "usage_details": {side: str(count) for side, count in usage.items() if count} or None,
    }


def langsmith(span):
    def as_uuid(number):
        return str(uuid.UUID(int=1 << 120 | number)) if number else None

    return {
        "id": as_uuid(span.span_id),
        "name": name(span),
        "run_type": kind(span, "llm", "tool", "chain"),
        "trace_id": str(uuid.UUID(bytes=span.trace_id)),
        "parent_run_id": as_uuid(span.parent_id),
        "start_time": date(span.start_ns),
        "end_time": date(span.end_ns),
        "error": span.error,
        "extra": {"metadata": {"lc_agent_name": get(span, "agent.name")}},
        "inputs": json.dumps(content(span, "input") or {}),
        "outputs": json.dumps(kind(span, content(span, "output"), {"output": content(span, "output")}, {})),
        "prompt_tokens": get(span, "usage.input_tokens"),
        "completion_tokens": get(span, "usage.output_tokens"),
    }


def mlflow(span):
    values = {
        "mlflow.spanType": kind(span, "CHAT_MODEL", "TOOL", "AGENT"),
        "mlflow.spanInputs": content(span, "input"),
        "mlflow.spanOutputs": content(span, "output"),
        "mlflow.chat.tokenUsage": {
            key: get(span, f"usage.{key}") for key in ("input_tokens", "output_tokens")
        },
    }
    one = {
        "trace_id": base64.b64encode(span.trace_id).decode(),
        "span_id": base64_id(span.span_id),
        "parent_span_id": base64_id(span.parent_id),
        "name": name(span),
        "start_time_unix_nano": span.start_ns,
        "end_time_unix_nano": span.end_ns,
        "status": {"code": "STATUS_CODE_ERROR" if span.error else "STATUS_CODE_OK", "message": span.error},
        "attributes": {key: json.dumps(value) for key, value in values.items() if value},
    }
    return {"info": {"trace_id": f"tr-{span.trace_id.hex()}"}, "data": {"spans": [one]}}


def tempo(span):
    (batch,) = json.loads(otlp_writer.request([span]))["resourceSpans"]
    (scoped,) = batch.pop("scopeSpans")
    scoped["spans"][0] |= {
        "traceId": base64.b64encode(span.trace_id).decode(),
        "spanId": base64_id(span.span_id),
        "parentSpanId": base64_id(span.parent_id),
        "kind": "SPAN_KIND_INTERNAL",
    }
    scoped["instrumentationLibrary"] = scoped.pop("scope")
    return {"batches": [batch | {"instrumentationLibrarySpans": [scoped]}]}


WRITERS = {
    writer.__name__: writer
    for writer in (jaeger, zipkin, console, phoenix, langfuse, langsmith, mlflow, tempo)
}
