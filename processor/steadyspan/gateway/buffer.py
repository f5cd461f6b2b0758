"""The spans of one trace that the gateway has seen, packed small and without their text."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Final

import msgspec

from steadyspan.dialects.step import MODEL, TOOL, Record
from steadyspan.runs.link import MAX_DEPTH

# What Python adds to the packed bytes, as measured.
_CHUNK_BYTES: Final = 50
_PARENT_BYTES: Final = 400

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Record]).decode


class Buffer:
    __slots__ = ("_children", "_orphans", "_parents", "awaited", "count", "size", "step_count")

    def __init__(self) -> None:
        self.awaited: set[int] = set()  # The parents that have not come.
        self._orphans: dict[int, int] = {}  # Of those that are not remote: when the first child began.
        self.size = self.count = self.step_count = 0  # Bytes, spans, and GenAI spans.
        self._children: dict[int, list[bytes]] = {}  # By parent id: a packed list for each request.
        self._parents: dict[int, int] = {}  # Of the spans that are here, but for calls without children.

    def add(self, records: list[Record], recall: Callable[[int], Record | None]) -> list[Record]:
        """Take in records, and those of their ancestors that passed earlier, which are returned."""
        families: dict[int, list[Record]] = {}
        for record in records:
            if record.parent_id in families:
                families[record.parent_id].append(record)
            else:
                families[record.parent_id] = [record]
        children, parents, awaited = self._children, self._parents, self.awaited
        for record in records:
            span_id, step = record.span_id, record.step
            if step is not None:
                self.step_count += 1
                if MODEL <= step.kind <= TOOL and span_id not in awaited and span_id not in families:
                    continue
            parents[span_id] = record.parent_id
            awaited.discard(span_id)
            self._orphans.pop(span_id, None)
            self.size += _PARENT_BYTES // 2
        self.count += len(records)

        earlier = []
        for parent_id, family in families.items():
            chunk = _encode(family)
            self.size += len(chunk) + _CHUNK_BYTES
            if parent_id in children:
                children[parent_id].append(chunk)
                continue
            children[parent_id] = [chunk]
            self.size += _PARENT_BYTES
            if parent_id and parent_id not in parents:
                awaited.add(parent_id)
                if not family[0].remote:
                    self._orphans[parent_id] = family[0].start_ns
                if len(parents) < MAX_DEPTH + self.step_count and (parent := recall(parent_id)):
                    earlier.append(parent)
        return earlier

    def complete(self, join: Callable[[list[Record]], bool]) -> list[Record]:
        """Let `join` replace the steps of any records. Gives all of the records, or none if none changed."""
        unpacked = [
            (chunks, at, _decode(chunk))
            for chunks in self._children.values()
            for at, chunk in enumerate(chunks)
        ]
        records, is_changed = [record for _, _, family in unpacked for record in family], False
        for chunks, at, family in unpacked if join(records) else ():
            if (chunk := _encode(family)) != chunks[at]:
                self.size += len(chunk) - len(chunks[at])
                chunks[at], is_changed = chunk, True
        return records if is_changed else []

    def orphans_between(self, start_ns: int, end_ns: int) -> Iterator[int]:
        """The absent parents that are not remote, and whose first child began in this time."""
        latest = islice(reversed(self._orphans.items()), MAX_DEPTH if start_ns else None)
        return (parent_id for parent_id, began_ns in latest if start_ns <= began_ns <= end_ns)

    def below(self, parent_ids: Iterable[int]) -> list[Record]:
        """The descendants of these spans."""
        found: list[Record] = []
        waiting, children = list(parent_ids), self._children
        seen = set(waiting)
        for parent_id in waiting:
            for chunk in children.get(parent_id, ()):
                found += (family := _decode(chunk))
                for record in family:
                    if record.span_id in children and record.span_id not in seen:
                        seen.add(record.span_id)
                        waiting.append(record.span_id)
        return found

    def top_of(self, record: Record) -> int:
        """The id of the highest span that is here, from this one upwards."""
        span_id, parent_id = record.span_id, record.parent_id
        for _ in range(MAX_DEPTH):
            if parent_id not in self._parents:
                break
            span_id, parent_id = parent_id, self._parents[parent_id]
        return span_id

    def __iter__(self) -> Iterator[Record]:
        return (record for chunks in self._children.values() for chunk in chunks for record in _decode(chunk))
