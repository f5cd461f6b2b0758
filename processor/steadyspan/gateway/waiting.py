"""The content of log records that have come before their spans. It holds no text."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Final

import msgspec

from steadyspan.dialects.logs import Content, Key
from steadyspan.dialects.step import Record
from steadyspan.runs.join import Contents, add, join, owners

MAX_CONTENTS: Final = 10_000  # Of one trace or conversation, as each of its requests goes through them.
_OWNER_BYTES: Final = 450  # What Python adds to the packed bytes, as measured.
_CONTENT_BYTES: Final = 800
_CALL_BYTES: Final = 400

_encode = msgspec.msgpack.Encoder().encode


class Waiting:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.size = self.dropped = 0  # Bytes, and contents that were given up for lack of room.
        self.has_seen_any = False
        self._clock = clock
        self._held = OrderedDict[bytes, tuple[float, Contents]]()  # The longest idle comes first.

    def __contains__(self, owner: bytes) -> bool:
        return owner in self._held

    def __iter__(self) -> Iterator[Content]:
        return (content for _, contents in self._held.values() for content in contents.values())

    def get(self, owner: bytes, key: Key) -> Content | None:
        return self._held[owner][1].get(key) if owner in self._held else None

    def add(self, content: Content) -> None:
        self.has_seen_any = True
        self.size += 0 if content.owner in self._held else _OWNER_BYTES
        _, contents = self._held.pop(content.owner, (0, {}))
        self._held[content.owner] = self._clock(), contents
        self.size -= _size(contents.get(content.key))
        add(contents, content)
        self.size += _size(contents[content.key])
        if len(contents) > MAX_CONTENTS:
            self._remove(content.owner, next(iter(contents)))
            self.dropped += 1

    def join(self, trace_id: bytes, records: list[Record]) -> bool:
        """Complete these records' steps, and say whether any content was theirs."""
        is_joined = False
        for owner in filter(self._held.__contains__, owners(trace_id, records)):
            for key in join(records, self._held[owner][1]):
                is_joined = True
                if (content := self.get(owner, key)) and content.awaited is None:
                    self._remove(owner, key)
        return is_joined

    def expire(self, before: float) -> None:
        """Forget the content whose spans have not come, as a sampler may have dropped them."""
        while self._held and next(iter(self._held.values()))[0] <= before:
            self._forget_oldest()

    def drop_oldest(self) -> None:
        self.dropped += self._forget_oldest()

    def _forget_oldest(self) -> int:
        _, (_, contents) = self._held.popitem(last=False)
        self.size -= _OWNER_BYTES + sum(map(_size, contents.values()))
        return len(contents)

    def _remove(self, owner: bytes, key: Key) -> None:
        _, contents = self._held[owner]
        self.size -= _size(contents.pop(key))
        if not contents:
            del self._held[owner]
            self.size -= _OWNER_BYTES


def _size(content: Content | None) -> int:
    if content is None:
        return 0
    calls = len(content.step.inferred_calls) + len(content.awaited or ())
    return _CONTENT_BYTES + _CALL_BYTES * calls + len(_encode(content))
