"""A few spans of a file, which are read, and copied, together."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from steadyspan.inputs import format, otlp_json, otlp_protobuf, otlp_writer
from steadyspan.inputs.compression import encoding_of, unpack
from steadyspan.inputs.raw import BadRequest, RawSpan

STDIN = Path("-")


def name_of(file: Path) -> str:
    return "standard input" if file == STDIN else str(file)


class Batch(NamedTuple):
    """One export request, as yet unread; or the spans that a reader made of a file that is not OTLP."""

    file: Path
    number: int  # How many parts of the file came before it.
    line: int = 0  # The next three are those of `format.Request`.
    data: bytes = b""
    framed: bool = False
    made: Sequence[RawSpan] | None = None

    @property
    def place(self) -> str:
        name = name_of(self.file)
        return f"{name}: batch {self.line}" if self.framed else f"{name}:{self.line}"

    @property
    def key(self) -> bytes:
        """Identifies the batch from one reading to the next."""
        return b"%b:%d" % (bytes(self.file), self.number)

    def spans(self) -> Iterable[RawSpan]:
        """Raises `BadRequest`, now or as they are read."""
        if self.made is not None:
            return self.made
        data, is_json = self._unpacked()
        return otlp_json.read_spans(data) if is_json else otlp_protobuf.read_spans(data)

    def json(self) -> bytes:
        """The batch as an OTLP/JSON request. Raises `BadRequest`."""
        if self.made is not None:
            return otlp_writer.request(self.made)
        data, is_json = self._unpacked()
        if is_json:
            return data
        from steadyspan.inputs.convert import to_json  # Protobuf is slow to load.

        return to_json(data)

    def _unpacked(self) -> tuple[bytes, bool]:
        data = self.data
        if self.framed and (encoding := encoding_of(data)):
            data = unpack(data, encoding, format.MAX_RECORD_BYTES + 1)
            if len(data) > format.MAX_RECORD_BYTES:
                raise BadRequest(format.too_large())
        return data, not self.framed or data.startswith(b"{")
