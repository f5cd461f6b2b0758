"""Reads a protobuf trace request as text-free records."""

from collections.abc import Iterable
from copy import copy
from typing import Any, Final

from steadyspan.dialects.failure import has_failed
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import Record, Step
from steadyspan.kernels.wire import Wire, WireSpan
from steadyspan.settings import Settings
from steadyspan.verdict import OUR_KEYS

_FEW: Final = 3  # A span with no more attributes that matter, such as a tool's without content, often recurs.
_MAX_KNOWN: Final = 4096
_MAX_KNOWN_SIZE: Final = 1024


class RecordReader:
    """`wire.scan` picks out a request's spans, and `records` reads them."""

    def __init__(self, settings: Settings) -> None:
        reader = self._reader = Reader(settings)
        self._failure = settings.failure_attribute
        failure = {self._failure} if self._failure else set()
        self.wire = Wire(reader.markers | failure, reader.keys | failure, reader.prefixes, OUR_KEYS)
        self._known: dict[tuple[Any, ...], Step] = {}

    def records(self, spans: Iterable[WireSpan]) -> list[Record]:
        read, known, failure = self._reader.read, self._known, self._failure
        records = []
        for span in spans:
            name, attributes, error = span.name, span.attributes, span.error
            if len(attributes) > _FEW or error is not None or span.events:
                step = read(name, span.scope, attributes, span.events, error)
            else:
                likeness = (name, span.scope, *attributes.items())
                try:
                    step = known[likeness].__copy__()  # type: ignore[attr-defined]
                except (KeyError, TypeError):
                    step = self._learn(likeness, read(name, span.scope, attributes, (), None))
            failed = has_failed(error is not None, attributes.get(failure)) if failure else error is not None
            records.append(
                Record(
                    span.span_id, span.parent_id, name, span.start_ns, span.end_ns, step, failed, span.service
                )
            )
        return records

    def _learn(self, likeness: tuple[Any, ...], step: Step | None) -> Step | None:
        """Remember a step that was read from a few short names. A copy, as the engine adds to some."""
        if step and not (
            step.arguments or step.result or step.user_input or step.output or step.inferred_calls
        ):
            name, scope, *pairs = likeness
            texts = [name, scope, *(value for _, value in pairs)]
            if all(type(text) is str for text in texts) and sum(map(len, texts)) <= _MAX_KNOWN_SIZE:
                if len(self._known) >= _MAX_KNOWN:
                    self._known.clear()
                self._known[likeness] = copy(step)
        return step
