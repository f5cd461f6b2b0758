"""A span as its source gave it, whatever the source."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

Events: TypeAlias = Sequence[tuple[str, Mapping[str, Any]]]


class BadRequest(ValueError):
    """An export request cannot be read. The message says why, and quotes none of its text."""


class RawSpan(Struct, array_like=True, gc=False):
    """The fields of a span that steadyspan reads. ckernels/otlp/wire.c writes them in this order."""

    name: str
    scope: str  # The name of its instrumentation scope.
    attributes: dict[str, Any]
    events: Events = ()
    error: str | None = None  # The status message, if the status is ERROR.
    dropped_attributes: int = 0
    trace_id: bytes = b""
    span_id: int = 0
    parent_id: int = 0  # 0 if it has none.
    remote: bool = False  # Its parent is in another process; or may be, as it is a server or consumer span.
    start_ns: int = 0
    end_ns: int = 0
    service: str | None = None
    resource: dict[str, Any] | None = None  # Its attributes. Only files have them.
    process: int = 0  # Its resource's `process.pid`, if that is known.

    @property
    def is_local_root(self) -> bool:
        return self.remote or not self.parent_id


def origin_of(resource: Mapping[str, Any]) -> tuple[str | None, int]:
    """The `service` and the `process` of its spans."""
    name, pid = resource.get("service.name"), resource.get("process.pid")
    return name if isinstance(name, str) else None, pid if type(pid) is int else 0


class Link(Struct, gc=False):
    trace_id: bytes
    span_id: int
    attributes: Mapping[str, Any] = {}


class FullSpan(RawSpan, gc=False):
    """A span from another format than OTLP, with the fields that only `enrich` needs, to write it out."""

    kind: int = 0  # As OTLP numbers them.
    ok: bool = False  # Its status is OK, rather than unset.
    event_times: Sequence[int] = ()
    links: Sequence[Link] = ()
    scope_version: str = ""
    trace_state: str = ""
    dropped_events: int = 0
    dropped_links: int = 0
