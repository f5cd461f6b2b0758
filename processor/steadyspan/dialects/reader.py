"""Picks a span's dialect and reads it as a step."""

from copy import copy
from functools import cache
from typing import Final

from steadyspan.dialects.dialect import Dialect
from steadyspan.dialects.names import MAX_NAME
from steadyspan.dialects.outcome import classifier
from steadyspan.dialects.payload import MALFORMED, Payloads
from steadyspan.dialects.plan import Plan, Values, make_plan
from steadyspan.dialects.step import OTHER, Record, Step
from steadyspan.dialects.table import Table, built_in, load
from steadyspan.inputs.raw import RawSpan
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.settings import Settings

_MAX_PLANS: Final = 1024
_NO: Final = frozenset({"", "0", "false", "no"})


class Reader:
    """Reads spans in the shipped dialects and the user's. It remembers no span, so threads can share it."""

    def __init__(self, settings: Settings, payloads: type[Payloads] = Payloads) -> None:
        self._own = [Dialect(table, payloads) for table in load(settings.dialects)]
        self._shipped = _shipped(payloads)  # type: ignore[arg-type]  # mypy thinks a class unhashable.
        self.classifier = classifier(settings.outcomes)
        self._failure_key = settings.failure_attribute
        self._plans: dict[tuple[str, frozenset[str], bool], tuple[Dialect, Plan]] = {}
        tables = [dialect.table for dialect in self._own + self._shipped]
        sources = [source for table in tables for field in table.fields for source in table.sources(field)]

        self.markers = frozenset(key for table in tables for key in table.kind_keys + table.markers)
        """A span with none of these attribute keys is not a GenAI span."""
        self.keys = frozenset(key for table in tables for key in table.attribute_keys())
        """With `prefixes`, every attribute key that `read` may look at."""
        self.prefixes = tuple(sorted({s.key.partition("*")[0] for s in sources if s.layout == "flattened"}))

    def read(self, span: RawSpan) -> Step | None:
        """The step that an ended span records, or None if it is not a GenAI span. Never raises."""
        if self.markers.isdisjoint(span.attributes):
            return None
        dialect, plan = self.plan(span.scope, span.attributes, bool(span.events))
        try:
            return dialect.read(span, plan, self.classifier)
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
        return Record(
            span.span_id,
            span.parent_id,
            span.name[-MAX_NAME - 1 :],  # Only its end can be an agent's name.
            span.start_ns,
            span.end_ns,
            self.read(span),
            self.has_failed(span),
            span.service and span.service[:MAX_NAME],
            span.remote,
        )

    def has_failed(self, span: RawSpan) -> bool:
        """Whether its status is ERROR, or the user's `failure_attribute` says that it failed."""
        if span.error is not None or self._failure_key is None:
            return span.error is not None
        flag = span.attributes.get(self._failure_key)
        return flag.strip().lower() not in _NO if isinstance(flag, str) else bool(flag)

    def role(self, name: str, scope: str, attributes: Values, parent: str = "") -> Step | None:
        """The kind and the names of a span that is still open, or None if it shows none."""
        dialect, plan = self.plan(scope, attributes, False)
        step = dialect.role(name, attributes, parent, plan)
        # Some spans get their attributes only as they end. Until then, scope and names have to do.
        return None if step.kind == OTHER and self.markers.isdisjoint(attributes) else step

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
        return (by_kind or by_marker or claimants or self._shipped)[0]


@cache
def _shipped(payloads: type[Payloads]) -> list[Dialect]:
    return [Dialect(table, payloads) for table in built_in()]


def _claims(table: Table, scope: str) -> bool:
    return any(scope == name or scope.startswith(name + ".") for name in table.scopes)
