"""The read plan: where a table's fields are in spans of one shape."""

import re
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any, Final, TypeAlias

from msgspec import Struct

from steadyspan.dialects import history
from steadyspan.dialects.payload import Parsed, parse_once
from steadyspan.dialects.table import Field, Rule, Source, Table
from steadyspan.inputs.raw import Events
from steadyspan.kernels.text import utf8

Values: TypeAlias = Mapping[str, Any]
Place: TypeAlias = str | list[Source]  # A plain attribute's key, or the sources to try.
Getter: TypeAlias = Callable[[Any], Any]  # From a Place to the value there.

_KNOWN_WHILE_OPEN: Final = {"agent", "tool", "delegate", "mcp", "conversation"}  # So never in an event.
_COUNTS: Final[list[Field]] = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
_LABELS: Final[list[Field]] = ["agent", "tool", "delegate", "mcp", "model", "provider", "server"]
_OF_TURN: Final = {"compacted", "request", "instructions", "finish_reason"}
_OF_FAILURE: Final = {"cut", "error_type", "status"}


class Plan(Struct, eq=False):
    """All that a span's attribute keys decide. It lists only what such a span can have."""

    kind_keys: list[str]
    rules: dict[str, list[tuple[Rule, re.Pattern[str]]]]  # By `when`.
    places: dict[Field, Place]
    plain: bool  # Every place is a key, so the attributes' own `get` is a Getter.
    inputs: list[Source]
    outputs: list[Source]
    counts: list[tuple[Field, Place]]  # These go into a Step under their own names.
    labels: Callable[[Values], Any]  # Gets the attributes that say what a span is and whose.
    tells_of_turn: bool  # It has messages, or more on how a model call went.
    tells_of_failure: bool  # Its attributes may show an error, or that its content was cut.
    instrumentor: int


def make_plan(table: Table, scope: str, present: frozenset[str], has_events: bool) -> Plan:
    """A table lists many sources, and a span with the keys `present` can have few of them."""
    rules: dict[str, list[tuple[Rule, re.Pattern[str]]]] = {}
    for rule in table.rules:
        if rule.lacks not in present and (not rule.has or rule.has in present):
            rules.setdefault(rule.when, []).append((rule, re.compile(rule.span or "(?s).*")))
    rules["unknown"] = rules.get("other", []) + rules.get("unknown", [])
    live = {
        field: [
            source
            for source in table.sources(field)
            if present >= source.telltales()
            and not (source.in_events() and (not has_events or field in _KNOWN_WHILE_OPEN))
        ]
        for field in table.fields
    }
    inputs, outputs = live.pop("input", []), live.pop("output", [])
    places: dict[Field, Place] = {
        field: sources[0].key if sources[0].is_plain() else sources
        for field, sources in live.items()
        if sources
    }
    kind_keys = [key for key in table.kind_keys if key in present]
    tested = [rule.has for listed in rules.values() for rule, _ in listed if rule.equals]
    labels = [key for key in (*kind_keys, *tested, *map(places.get, _LABELS)) if isinstance(key, str)]
    return Plan(
        kind_keys=kind_keys,
        rules=rules,
        places=places,
        plain=all(isinstance(place, str) for place in places.values()),
        inputs=inputs,
        outputs=outputs,
        counts=[(field, places[field]) for field in _COUNTS if field in places],
        labels=itemgetter(*labels) if labels else lambda _: (),
        tells_of_turn=bool(inputs or outputs or places.keys() & _OF_TURN),
        tells_of_failure=bool(places.keys() & _OF_FAILURE),
        instrumentor=zlib.crc32(utf8(scope)),
    )


def getter(attributes: Values, events: Events) -> Getter:
    """`value_at` for one span. Several fields may be paths into one value, which is parsed once."""
    return partial(value_at, attributes, events, parsed={})


def value_at(attributes: Values, events: Events, place: Place, parsed: Parsed | None = None) -> Any:
    """The value at a key, or at the first source that has one."""
    if isinstance(place, str):
        return attributes.get(place)
    parsed = {} if parsed is None else parsed
    for source in place:
        value = stored = stored_at(source, attributes, events)
        if stored is not None and (source.path or source.quoted):
            whole = parse_once(stored, parsed)
            value = history.follow(whole, source.path) if source.path else whole or stored
        if value is None:
            continue
        for other in source.plus:
            more = history.follow(whole, other) if source.path else attributes.get(other)
            value = value + more if type(value) is type(more) is int else value
        return value
    return None


def stored_at(source: Source, attributes: Values, events: Events) -> Any:
    return (last_event(events, source.event, source.key) if source.event else attributes).get(source.key)


def last_event(events: Events, wanted: str, key: str | None = None) -> Values:
    """The attributes of the last event that has this name, and this key if one is given."""
    for name, attributes in reversed(events):
        if name == wanted and (key is None or key in attributes):
            return attributes
    return {}
