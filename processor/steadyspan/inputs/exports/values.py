"""Ids, times and attributes, as backends spell them, and the span that they make."""

import base64
import hashlib
import re
from collections.abc import Container, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from steadyspan.inputs.lines import decoded
from steadyspan.inputs.raw import BadRequest, FullSpan, Link, origin_of

KINDS = {"internal": 1, "server": 2, "client": 3, "producer": 4, "consumer": 5}
STATUSES = {"ok": 1, "error": 2}

_EPOCH = datetime.fromtimestamp(0, UTC)
_HEX = re.compile(
    r"(?:0x|tr-|trace:/.*/(?:tr-)?)?([0-9a-fA-F]+|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){4}[0-9a-fA-F]{8})"
)
_BASE64 = re.compile(r"[\w+/-]{22}==|[\w+/-]{11}=", re.ASCII)
_SCALARS = frozenset({str, int, float, bool})
_encode = msgspec.json.Encoder(enc_hook=str).encode


def new_span(
    name: str | None,
    ids: tuple[Any, Any, Any],
    times: tuple[Any, Any],
    attributes: Mapping[str, Any] | None,
    *,
    kind: Any = None,
    status: Any = None,
    message: str | None = None,
    events: Iterable[tuple[str, Any, Mapping[str, Any] | None]] = (),
    links: Iterable[tuple[Any, Any, Mapping[str, Any] | None]] = (),
    resource: Mapping[str, Any] | None = None,
    scope: str = "",
    **more: Any,
) -> FullSpan:
    """`ids` are the trace's, the span's and its parent's. An event is a name, a time and attributes."""
    trace, own, parent = ids
    if not trace or not own:
        raise BadRequest("it has no trace id, or no id of its own")
    span = FullSpan(name or "", scope, flat(attributes), resource=flat(resource), **more)
    span.trace_id, span.span_id, span.parent_id = trace_id(trace), span_id(own), span_id(parent)
    span.start_ns, span.end_ns = map(nanoseconds, times)
    span.kind, code = enum(kind, KINDS), enum(status, STATUSES)
    span.remote = bool(span.parent_id) and span.kind in (KINDS["server"], KINDS["consumer"])
    span.ok, span.error = code == STATUSES["ok"], (message or "") if code == STATUSES["error"] else None
    if events := list(events):
        span.events = [(name, flat(values)) for name, _, values in events]
        span.event_times = [nanoseconds(time) for _, time, _ in events]
    span.links = [Link(trace_id(trace), span_id(other), flat(values)) for trace, other, values in links]
    span.service, span.process = origin_of(resource or {})
    return span


def trace_id(given: Any) -> bytes:
    return id_number(given, 16).to_bytes(16)


def span_id(given: Any) -> int:
    return id_number(given, 8)


def id_number(given: Any, size: int) -> int:
    """Hex, base64 or a UUID keeps its value if that fits in `size` bytes. Any other id is hashed."""
    if not given or given != given:  # pandas writes NaN for what is missing.
        return 0
    text, number = given.hex() if isinstance(given, bytes) else str(given), None
    if match := _HEX.fullmatch(text):
        number = int(text := match[1].replace("-", "").lower(), 16)
    elif _BASE64.fullmatch(text):
        number = int.from_bytes(base64.urlsafe_b64decode(text))
    if number is None or number >> 8 * size:
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=size).digest())
    return number


def nanoseconds(time: Any) -> int:
    """A date, by default in UTC, or a count since 1970 in the unit that its size implies."""
    if not time or time != time:
        return 0
    if isinstance(time, str):
        try:
            time = int(time) if time.isdecimal() else datetime.fromisoformat(time)
        except ValueError:
            raise BadRequest("a time is not in ISO 8601 form") from None
    if isinstance(time, datetime):
        since = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
        count = (since.days * 86_400 + since.seconds) * 10**9 + since.microseconds * 1000
    elif isinstance(time, Exact):
        count = int(time)
    else:
        count = int(time * next((10**n for n in (9, 6, 3) if time < 10 ** (20 - n)), 1))
    if not 0 <= count < 2**63:
        raise BadRequest("a time is before 1970 or after 2262")
    return count


class Exact(int):
    """A time that is known to be in nanoseconds."""


def enum(given: Any, names: Mapping[str, int]) -> int:
    """OTLP's number for a name such as `SPAN_KIND_CLIENT`, `SpanKind.CLIENT` or `client`."""
    if isinstance(given, str):
        return names.get(given.replace(".", "_").rpartition("_")[2].strip().lower(), 0)
    return int(given) if given in names.values() else 0


def flat(values: Mapping[str, Any] | None) -> dict[str, Any]:
    """As attributes: what is missing is left out, and what is nested becomes JSON text."""
    return {
        key: value if type(value) in _SCALARS or _is_plain(value) else as_json(value)
        for key, value in (values or {}).items()
        if value is not None
    }


def _is_plain(value: Any) -> bool:
    return isinstance(value, bytes) or (isinstance(value, list) and _SCALARS.issuperset(map(type, value)))


def as_json(value: Any) -> str | None:
    """Text stays as it is."""
    return value if value is None or isinstance(value, str) else _encode(value).decode()


def from_json(value: Any) -> Any:
    """Tables store nested values as JSON text. Any other text stays as it is."""
    if not isinstance(value, str):
        return value
    try:
        return decoded(value.encode(), msgspec.json.decode, "JSON")
    except BadRequest:
        return value


def mapping(value: Any) -> dict[str, Any]:
    """An object, which may be JSON text. Anything else is empty."""
    return value if isinstance(value := from_json(value), dict) else {}


def others(record: Mapping[str, Any], known: Container[str], prefix: str) -> dict[str, Any]:
    """The fields that have no place in a span, as attributes, so that `enrich` does not lose them."""
    return {
        prefix + key: value
        for key, value in record.items()
        if value is not None and key not in known and value not in ("", [], {})
    }
