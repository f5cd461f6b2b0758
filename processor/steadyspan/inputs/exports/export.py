"""What all exports share: finding their records, and turning those into batches of spans."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec

from steadyspan.inputs.compression import DAMAGE, Stream
from steadyspan.inputs.exports.unfinished import Unfinished
from steadyspan.inputs.format import BadRecord, Part
from steadyspan.inputs.json_stream import LISTS, Found, objects
from steadyspan.inputs.raw import BadRequest, FullSpan

Record: TypeAlias = dict[str, Any]

_BATCH_SPANS = 128
WRAPPERS = (*LISTS, "trace", "result")
_MALFORMED = (AttributeError, LookupError, TypeError, ValueError, OverflowError)


class Types(NamedTuple):
    """Where a backend has a fixed list of them, a span of another type may be a step that would be lost."""

    field: str
    attribute: str  # That holds it, in lower case.
    known: tuple[str, ...]

    def problems(self, span: FullSpan, line: int) -> list[BadRecord]:
        """The span is kept all the same, as the steps below it need their parent."""
        if span.attributes.get(self.attribute) in self.known:
            return []
        return [
            BadRecord(line, f"it counts as no step, as its {self.field} is none of {', '.join(self.known)}")
        ]


class Export(NamedTuple):
    """One backend's records."""

    name: str
    signs: tuple[bytes, ...]  # Expressions that all match somewhere in the head of its JSON.
    span: Callable[[Record], FullSpan]  # It raises if the record is not one.
    split: Callable[[Record], Iterable[Any]]  # A record for each span in an object at the top of the file.
    column: bytes = b""  # One that only its Parquet files have.
    types: Types | None = None

    def recognises(self, head: bytes) -> bool:
        return head.startswith((b"{", b"[")) and all(re.search(sign, head) for sign in self.signs)

    def read(self, file: Path, stream: Stream) -> Iterator[Part]:
        return self.parts(objects(stream))

    def parts(self, found: Iterable[Found]) -> Iterator[Part]:
        batch: list[FullSpan] = []
        unfinished, damage = Unfinished(), None
        try:
            for span in self._spans(found):
                if isinstance(span, BadRecord):
                    yield span
                    continue
                batch += unfinished.pass_on(span)
                if len(batch) >= _BATCH_SPANS:
                    yield batch
                    batch = []
        except (*DAMAGE, BadRequest) as error:
            damage = error  # What came before it still counts.
        yield batch + unfinished.rest()
        if damage:
            raise damage

    def _spans(self, found: Iterable[Found]) -> Iterator[FullSpan | BadRecord]:
        for item in found:
            if isinstance(item, BadRecord):
                yield item
                continue
            line, value = item
            records = attempt(lambda value: list(self.split(value)), value, line, self.name)
            if isinstance(records, BadRecord):
                yield records
                continue
            for record in records:
                yield (span := attempt(self.span, record, line, self.name))
                if (types := self.types) and isinstance(span, FullSpan):
                    yield from types.problems(span, line)


def attempt(convert: Callable[[Any], Any], record: Any, line: int, name: str) -> Any:
    """What `convert` makes of a record, or a `BadRecord`."""
    try:
        return convert(record)
    except (BadRequest, msgspec.ValidationError) as error:
        reason = str(error)
    except RecursionError:
        reason = "values are nested too deeply"
    except _MALFORMED:
        reason = "a field is missing, or has the wrong type"  # Python's own message may quote a prompt.
    return BadRecord(line, f"not a span from {name}: {reason}")


def unwrapped(value: Any, *own_keys: str) -> Iterator[Any]:
    """The records inside an API's wrappers. An object with one of `own_keys` is a record."""
    if isinstance(value, list):
        for item in value:
            yield from unwrapped(item, *own_keys)
        return
    is_wrapper = isinstance(value, dict) and value.keys().isdisjoint(own_keys)
    if is_wrapper and (key := next((key for key in WRAPPERS if key in value), None)):
        yield from unwrapped(value[key] or [], *own_keys)
    else:
        yield value
