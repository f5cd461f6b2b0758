"""Jaeger and Zipkin have no field for much of a span, so OpenTelemetry's exporters put that in tags."""

from typing import Any


def take_fields(tags: dict[str, Any]) -> dict[str, Any]:
    """Remove those tags, and give them as arguments for `new_span`."""

    def take(*keys: str) -> str:
        return str(next(filter(None, [tags.pop(key, None) for key in keys]), ""))

    # Jaeger's `error` is a flag. Zipkin's is the message, which may be empty.
    error = tags.pop("error", False)
    failed, message = error not in (False, "false"), "" if error in (True, False, "true") else str(error)
    status = take("otel.status_code")
    return {
        "status": "error" if failed else status,
        "message": take("otel.status_description") or message,
        "scope": take("otel.scope.name", "otel.library.name"),
        "scope_version": take("otel.scope.version", "otel.library.version"),
        "trace_state": take("w3c.tracestate"),
        "dropped_attributes": int(take("otel.dropped_attributes_count") or 0),
        "dropped_events": int(take("otel.dropped_events_count") or 0),
        "dropped_links": int(take("otel.dropped_links_count") or 0),
    }
