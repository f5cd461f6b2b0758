"""JSON that is nearly OTLP, such as Tempo's `/api/traces/ID`, Grafana's download or Jaeger's `/api/v3`.

Tempo, Grafana, Phoenix and Jaeger's newer API wrap the requests or give their parts older names. protobuf's
own JSON has ids in base64, enums by name and, if asked, field names with underscores. All are respelt as
OTLP.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from steadyspan.inputs.compression import Stream
from steadyspan.inputs.exports.export import WRAPPERS, attempt, unwrapped
from steadyspan.inputs.exports.values import KINDS, STATUSES, enum, id_number
from steadyspan.inputs.format import BadRecord, Format, Part, Request
from steadyspan.inputs.json_stream import objects

_NAME = "Tempo, Grafana and other variants of OTLP"
_SIGN = re.compile(
    rb'"(?:resource_spans|instrumentationLibrarySpans)"\s*:\s*\['
    rb'|"(?:trace|result)"\s*:\s*\{\s*"resourceSpans"'
    rb'|"traceId"\s*:\s*"[\w+/\\-]{22,44}=="'
    rb'|"value"\s*:\s*\{\s*"(?:string|array)_value"'
)
_IN_A_WRAPPER = re.compile(
    rb'(?:\[\s*|\{\s*"(?:%b)"\s*:\s*)+\{\s*"(?:resource(?:Spans|Logs|Metrics)?|scopeSpans)"'
    % "|".join(WRAPPERS).encode()
)
_OF_SPANS = re.compile(rb'"(?:(?:resource|scope|instrumentationLibrary)_?[sS]pans|\w+_time_unix_nano)"')
_REQUESTS = ("resourceSpans", "resourceLogs", "resourceMetrics")
_OWN_KEYS = (
    *_REQUESTS, "resource_spans", "resource_logs", "resource_metrics", "resource", "span_id", "spanId",
)  # fmt: skip
_OLD_NAMES = {"instrumentationLibrarySpans": "scopeSpans", "instrumentationLibrary": "scope"}
_ID_SIZES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}
_ENUMS = {"kind": KINDS, "code": STATUSES}


def _recognises(head: bytes) -> bool:
    is_variant = head.startswith((b"{", b"[")) and (_IN_A_WRAPPER.match(head) or _SIGN.search(head))
    return bool(is_variant and _OF_SPANS.search(head))


def _read(file: Path, stream: Stream) -> Iterator[Part]:
    for item in objects(stream):
        if isinstance(item, BadRecord):
            yield item
            continue
        line, value = item
        requests = attempt(_requests, value, line, "OTLP")
        yield from [requests] if isinstance(requests, BadRecord) else (Request(line, r) for r in requests)


def _requests(value: Any) -> list[bytes]:
    return [msgspec.json.encode(_request(_respelt(part))) for part in unwrapped(value, *_OWN_KEYS)]


def _request(part: dict[str, Any]) -> dict[str, Any]:
    if "spanId" in part:
        part = {"scopeSpans": [{"spans": [part]}]}
    return {"resourceSpans": [part]} if "scopeSpans" in part or "resource" in part else part


def _respelt(message: dict[str, Any]) -> dict[str, Any]:
    fields = {}
    for given, value in message.items():
        if value is None:
            continue
        name = _name(given)
        if isinstance(value, dict):
            value = _respelt(value)
        elif isinstance(value, list):
            if name != "attributes" or not all(map(_is_standard, value)):
                value = [_respelt(item) if isinstance(item, dict) else item for item in value]
        elif name in _ID_SIZES and value:
            value = f"{id_number(value, _ID_SIZES[name]):0{2 * _ID_SIZES[name]}x}"
        elif name in _ENUMS and isinstance(value, str) and not value.isdecimal():
            value = enum(value, _ENUMS[name])
        elif name.endswith("UnixNano") and not isinstance(value, str):
            value = str(int(value))
        fields[name] = value
    return fields


def _is_standard(attribute: dict[str, Any]) -> bool:
    """Attributes are most of a request, and seldom need respelling."""
    return "_" not in "".join(attribute.get("value") or ())


@lru_cache(maxsize=1024)
def _name(given: str) -> str:
    name = re.sub(r"_([a-z])", lambda match: match[1].upper(), given)
    return _OLD_NAMES.get(name, name)


FORMAT = Format(_NAME, _recognises, _read)
