"""Picks a span's dialect and reads it as a step."""

from functools import cache
from typing import Final, NamedTuple

from steadyspan.dialects.dialect import Dialect
from steadyspan.dialects.history import Events
from steadyspan.dialects.payload import MALFORMED, Payloads
from steadyspan.dialects.sources import Values
from steadyspan.dialects.step import OTHER, Step
from steadyspan.dialects.table import Table, built_in, load
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.settings import Settings

_MAX_SCOPES: Final = 1024


class _Scope(NamedTuple):
    """What is known of spans from one instrumentation scope."""

    by_key: dict[str, Dialect]  # The first of these keys that a span has picks its dialect.
    likely: Dialect  # The one that names this scope, or else the standard one.


class Reader:
    """Reads spans in the shipped dialects and the user's. It remembers no span, so threads can share it."""

    def __init__(self, settings: Settings, payloads: type[Payloads] = Payloads) -> None:
        self._own = [Dialect(table, payloads) for table in load(settings.dialects)]
        self._shipped = _shipped(payloads)  # type: ignore[arg-type]  # mypy thinks a class unhashable.
        self._scopes: dict[str, _Scope] = {}
        tables = [dialect.table for dialect in self._own + self._shipped]
        sources = [source for table in tables for field in table.fields for source in table.sources(field)]

        self.markers = frozenset(key for table in tables for key in _markers(table))
        """A span with none of these attribute keys is not a GenAI span."""
        self.keys = frozenset(key for table in tables for key in table.attribute_keys())
        """With `prefixes`, every attribute key that `read` may look at."""
        self.prefixes = tuple(sorted({s.key.partition("*")[0] for s in sources if s.layout == "flattened"}))

    def read(
        self, name: str, scope: str, attributes: Values, events: Events, error: str | None
    ) -> Step | None:
        """The step that an ended span records, or None if it is not a GenAI span. Never raises.

        `error` is None unless the span's status is ERROR, and then it is the status message.
        """
        if (dialect := self.dialect(scope, attributes)) is None:
            return None
        try:
            return dialect.read(name, attributes, events, error)
        except MALFORMED as fault:
            raise_if_interrupt(fault)
            return Step(OTHER)

    def role(self, name: str, scope: str, attributes: Values, parent: str = "") -> Step | None:
        """The kind, agent, tool and delegate of a span that is still open, or None if it shows none."""
        if dialect := self.dialect(scope, attributes):
            return dialect.role(name, attributes, parent)
        # Some spans get their attributes only as they end. Until then, scope and names have to do.
        step = self._scope(scope).likely.role(name, attributes, parent)
        return None if step.kind == OTHER else step

    def dialect(self, scope: str, attributes: Values) -> Dialect | None:
        """The first dialect whose kind key the span has, or else the first whose marker it has."""
        for key, dialect in (self._scopes.get(scope) or self._scope(scope)).by_key.items():
            if key in attributes:
                return dialect
        return None

    def _scope(self, scope: str) -> _Scope:
        if known := self._scopes.get(scope):
            return known
        if len(self._scopes) >= _MAX_SCOPES:
            self._scopes = {}
        # A table comes after the one that it extends, so the last to name a scope knows it best.
        own = [d for d in reversed(self._own) if not d.table.scopes or _claims(d.table, scope)]
        claimants = [d for d in own + self._shipped[::-1] if _claims(d.table, scope)]
        dialects = own + claimants + self._shipped
        by_key: dict[str, Dialect] = {}
        for dialect in dialects:
            for key in dialect.table.kind_keys or dialect.table.markers:
                by_key.setdefault(key, dialect)
        for dialect in dialects:
            for key in dialect.table.markers:
                by_key.setdefault(key, dialect)
        known = self._scopes[scope] = _Scope(by_key, (claimants or self._shipped)[0])
        return known


@cache
def _shipped(payloads: type[Payloads]) -> list[Dialect]:
    return [Dialect(table, payloads) for table in built_in()]


def _claims(table: Table, scope: str) -> bool:
    return any(scope == name or scope.startswith(name + ".") for name in table.scopes)


def _markers(table: Table) -> tuple[str, ...]:
    return table.kind_keys + table.markers
