"""A log record as its source gave it, whatever the source."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct


class RawLog(Struct, array_like=True, gc=False):
    """The fields of a log record that steadyspan reads."""

    event: str
    scope: str  # The name of its instrumentation scope.
    attributes: dict[str, Any]
    body: Any
    trace_id: bytes  # Empty if it has none.
    span_id: int
    time_ns: int


def event_of(attributes: Mapping[str, Any], event_name: str | None) -> str:
    """The attribute is the older place for the name. It wins, as Codex puts a source line in the field."""
    return name if isinstance(name := attributes.get("event.name"), str) else event_name or ""
