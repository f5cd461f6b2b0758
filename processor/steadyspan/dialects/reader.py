"""Picks a span's dialect and reads it as a step."""

from copy import copy
from functools import cache
from typing import Any, Final

from msgspec.structs import replace

from steadyspan.dialects.dialect import Dialect
from steadyspan.dialects.names import MAX_NAME, short_name
from steadyspan.dialects.outcome import classifier
from steadyspan.dialects.payload import MALFORMED, Payloads
from steadyspan.dialects.plan import Plan, Values, getter, make_plan, value_at
from steadyspan.dialects.role import Role
from steadyspan.dialects.step import AGENT, FAILURE, OTHER, QUEUED, Record, Step
from steadyspan.dialects.table import Table, built_in, load
from steadyspan.inputs.raw import RawSpan
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.settings import Settings

_MAX_PLANS: Final = 1024
_MAX_ROLES: Final = 1024
_NO: Final = frozenset({"", "0", "false", "no"})


class Reader:
    """Reads spans in the shipped dialects and the user's. It remembers no span, so threads can share it."""

    def __init__(self, settings: Settings, payloads: type[Payloads] = Payloads) -> None:
        self._own = [Dialect(table, payloads) for table in load(settings.dialects)]
        self._shipped = _shipped(payloads)  # type: ignore[arg-type]  # mypy thinks a class unhashable.
        self.classifier = classifier(settings.outcomes)
        self._failure_key = settings.failure_attribute
        self._plans: dict[tuple[str, frozenset[str], bool], tuple[Dialect, Plan]] = {}
        self._roles: dict[int, Role] = {}  # By a hash, as a span's name or a label may hold the user's text.
        tables = [dialect.table for dialect in self._own + self._shipped]
        sources = [source for table in tables for field in table.fields for source in table.sources(field)]

        self.markers = frozenset(key for table in tables for key in table.kind_keys + table.markers)
        """A span with none of these attribute keys is not a GenAI span."""
        self.keys = frozenset(key for table in tables for key in table.attribute_keys())
        """With `prefixes`, every attribute key that `read` may look at."""
        self.prefixes = tuple(sorted({s.key.partition("*")[0] for s in sources if s.layout == "flattened"}))

    def read(self, span: RawSpan) -> Step | None:
        """The step that an ended span records, or None if it is not a GenAI span. Never raises."""
        if None in span.attributes.values():
            span = replace(span, attributes=_with_values(span.attributes))
        if self.markers.isdisjoint(span.attributes):
            return None
        try:
            dialect, role = self._role(span, None)
            return dialect.read(span, role, self.classifier)
        except MALFORMED as fault:
            raise_if_interrupt(fault)
            return Step(OTHER)

    def error_messages(self, span: RawSpan) -> dict[int, str]:
        """The masked message of each failure in a span, by fingerprint. They are the user's text."""
        messages: dict[int, str] = {}
        twin = copy(self)
        twin.classifier = self.classifier.keeping(messages)
        twin.read(span)
        return messages

    def record(self, span: RawSpan) -> Record:
        """What can be kept of an ended span until its run is whole."""
        step = self.read(span)
        return Record(
            span.span_id,
            span.parent_id,
            span.name[-MAX_NAME - 1 :],  # Only its end can be an agent's name.
            span.start_ns,
            span.end_ns,
            step,
            self.has_failed(span),
            span.service and span.service[:MAX_NAME],
            span.remote or (step is not None and step.kind == AGENT and step.flags & QUEUED > 0),
        )

    def has_failed(self, span: RawSpan) -> bool:
        """Whether its status is ERROR, or the user's `failure_attribute` says that it failed."""
        if span.error is not None or self._failure_key is None:
            return span.error is not None
        flag = span.attributes.get(self._failure_key)
        return flag.strip().lower() not in _NO if isinstance(flag, str) else bool(flag)

    def role(self, name: str, scope: str, attributes: dict[str, Any], parent: str = "") -> Step | None:
        """The kind and the names of a span that is still open, or None if it shows none. Do not change it."""
        attributes = _with_values(attributes)
        role = self._role(RawSpan(name, scope, attributes), parent)[1]
        step = Step(OTHER) if role.step.flags & FAILURE else role.step
        if place := role.plan.places.get("conversation"):
            step = replace(step, conversation=short_name(value_at(attributes, (), place)))
        # Some spans get their attributes only as they end. Until then, scope and names have to do.
        return None if step.kind == OTHER and self.markers.isdisjoint(attributes) else step

    def _role(self, span: RawSpan, parent: str | None) -> tuple[Dialect, Role]:
        attributes, has_events = span.attributes, bool(span.events)
        shape = span.scope, self.keys.intersection(attributes), has_events
        dialect, plan = self._plans.get(shape) or self.plan(span.scope, attributes, has_events)
        labels = plan.labels(attributes)
        try:
            role = self._roles.get(key := hash((plan, span.name, parent, labels)))
        except TypeError as error:  # A label from a file may be a list.
            raise_if_interrupt(error)
            role = None
        if role is None:
            role = dialect.roles.of(span.name, parent, plan, getter(attributes, span.events))
            # Only texts can be told apart by their hashes: 1, 1.0 and True have the same.
            values = labels if type(labels) is tuple else (labels,)
            if role.is_reusable and all(type(value) is str for value in values):
                if len(self._roles) >= _MAX_ROLES:
                    self._roles = {}
                self._roles[key] = role
        return dialect, role

    def plan(self, scope: str, attributes: Values, has_events: bool) -> tuple[Dialect, Plan]:
        """How to read a span. Its scope and its keys decide that, so it is worked out once for each shape."""
        shape = scope, self.keys.intersection(attributes), has_events
        if (known := self._plans.get(shape)) is None:
            if len(self._plans) >= _MAX_PLANS:
                self._plans = {}
            dialect = self._choose(scope, shape[1])
            known = self._plans[shape] = dialect, make_plan(dialect.table, scope, shape[1], has_events)
        return known

    def _choose(self, scope: str, keys: frozenset[str]) -> Dialect:
        """The first dialect whose kind key the span has; or else whose marker it has; or else the scope's."""
        # A table comes after the one that it extends, so the last to name a scope knows it best.
        own = [d for d in reversed(self._own) if not d.table.scopes or _claims(d.table, scope)]
        claimants = [d for d in own + self._shipped[::-1] if _claims(d.table, scope)]
        dialects = own + claimants + self._shipped
        by_kind = [d for d in dialects if not keys.isdisjoint(d.table.kind_keys or d.table.markers)]
        by_marker = [d for d in dialects if not keys.isdisjoint(d.table.markers)]
        if by_kind and by_kind[0] not in own + claimants:
            return _best_informed(by_kind, keys)
        return (by_kind or by_marker or claimants or self._shipped)[0]


def _with_values(attributes: Values) -> dict[str, Any]:
    """An attribute may have no value. Its key must not then decide how the span is read."""
    return {key: value for key, value in attributes.items() if value is not None}


@cache
def _shipped(payloads: type[Payloads]) -> list[Dialect]:
    return [Dialect(table, payloads) for table in built_in()]


def _best_informed(dialects: list[Dialect], keys: frozenset[str]) -> Dialect:
    """Some exports lose the scope. Of the tables that agree on the kind key, one may know more keys."""
    kind_key = {d: next((key for key in d.table.kind_keys if key in keys), None) for d in dialects}
    # Any library may have a standard key, or a short one such as `error`.
    distinctive = {key for key in keys if key.count(".") > 1 and not key.startswith("gen_ai.")}
    alike = (d for d in dialects if kind_key[d] == kind_key[dialects[0]])
    return max(alike, key=lambda d: len(distinctive & d.table.attribute_keys()))


def _claims(table: Table, scope: str) -> bool:
    return any(scope == name or scope.startswith(name + ".") for name in table.scopes)
