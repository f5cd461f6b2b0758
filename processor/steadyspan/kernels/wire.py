"""Reads and annotates OTLP trace requests as bytes, so that most spans never become Python objects."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

from steadyspan.kernels.native import ffi, lib
from steadyspan.settings import SettingsError

T = TypeVar("T")
Place: TypeAlias = tuple[int, bool, int, int]  # A span's parent, whether that is remote, and its times.

MAX_DEPTH: int = lib.SS_WIRE_MAX_DEPTH
MAX_CONTAINERS: int = lib.SS_WIRE_MAX_CONTAINERS


class WireError(ValueError):
    """The bytes are not an OTLP trace request that can be read."""


class TooManyError(WireError):
    """The request holds more than may be read at once."""


class Wire:
    """Reads the spans that have one of `markers`, and of those only the attributes in `keys` or `prefixes`.

    With no `markers` it reads everything. New attributes take the place of those in `replaced`.
    It holds up to 10 MB of state, and is for one thread at a time.
    """

    def __init__(
        self,
        markers: Iterable[str] | None,
        keys: Iterable[str],
        prefixes: Iterable[str],
        replaced: Iterable[str],
    ) -> None:
        self._state, self._replaced = ffi.new("ss_wire *"), ffi.new("ss_wire_names *")
        self._state.reads_all = markers is None
        self._names: list[Any] = []  # The sets point into these.
        self._add(ffi.addressof(self._state, "markers"), markers or ())
        self._add(ffi.addressof(self._state, "wanted"), keys)
        self._add(ffi.addressof(self._state, "wanted"), prefixes, is_prefix=True)
        self._add(self._replaced, replaced)

    def _add(self, into: Any, names: Iterable[str], *, is_prefix: bool = False) -> None:
        for name in map(str.encode, names):
            self._names.append(ffi.new("uint8_t[]", bytes([len(name) % 256]) + name))
            if len(name) > 255 or not lib.ss_wire_add_name(into, self._names[-1], is_prefix):
                raise SettingsError(f"too many attribute keys, or one over 255 bytes long: {name[:60]!r}")

    def pack(self, request: bytes, decode: Callable[[Any], T], *, raw_text: bool = False) -> T:
        """Decode the MessagePack that `ss_wire_scan` makes of a request. Raises WireError."""
        return _call(lib.ss_wire_scan, self._state, request, len(request), raw_text, then=decode)

    @property
    def watches_too_many(self) -> bool:
        """Whether the filter of watched ancestors is so full that it lets many other spans through."""
        return bool(self._state.watched_count > lib.SS_WIRE_WATCHED_BYTES // 2)

    def watch_only(self, keys: Iterable[bytes]) -> None:
        """Stop watching for any ancestors but these."""
        joined = b"".join(keys)
        lib.ss_wire_watch_only(self._state, joined, len(joined))

    def recent(self, key: bytes) -> Place | None:
        """The place of a recent span that was not read."""
        place = lib.ss_wire_recall(self._state, key)
        return _place(place) if place else None

    def all_recent(self) -> dict[bytes, Place]:
        """By key, for `remember`."""
        return {bytes(ffi.buffer(slot.key)): _place(slot) for slot in self._state.recent if slot.end_ns}

    def remember(self, places: Mapping[bytes, Place]) -> None:
        """Count these spans among the recent ones."""
        for key, (parent_id, remote, start_ns, end_ns) in places.items():
            place = ffi.new("ss_wire_place *", (key, parent_id, start_ns, end_ns, remote))
            lib.ss_wire_remember(self._state, place)

    def annotate(self, request: bytes, added: bytes) -> bytes:
        """A scanned request with more attributes. `added` is {key: attributes} in MessagePack."""
        return _call(
            lib.ss_wire_annotate, request, len(request), self._replaced, added, len(added), then=bytes
        )


def _place(place: Any) -> Place:
    return place.parent_id, place.remote, place.start_ns, place.end_ns


def _call(kernel: Any, *arguments: object, then: Callable[[Any], T]) -> T:
    out = ffi.new("ss_wire_output *")
    try:
        match kernel(*arguments, out):
            case lib.SS_WIRE_MALFORMED:
                raise WireError("the body is not an OTLP trace request in protobuf")
            case lib.SS_WIRE_TOO_DEEP:
                raise WireError(f"messages are nested more than {MAX_DEPTH} deep")
            case lib.SS_WIRE_TOO_MANY:
                raise TooManyError(f"the request holds over {MAX_CONTAINERS:,} events, arrays and maps")
            case lib.SS_WIRE_BAD_IDS:
                raise WireError("a span has no valid trace id or span id")
            case lib.SS_WIRE_NO_MEMORY:
                raise MemoryError
        return then(ffi.buffer(out.data, out.size))
    finally:
        lib.ss_wire_free(out)
