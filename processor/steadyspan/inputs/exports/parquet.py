"""An export's rows in Parquet, which needs the `parquet` extra."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from steadyspan.inputs.compression import Stream
from steadyspan.inputs.exports.export import Export
from steadyspan.inputs.format import HEAD_BYTES, Format, Part
from steadyspan.inputs.json_stream import Found
from steadyspan.inputs.raw import BadRequest

MAGIC = b"PAR1"

_ROWS = 128


def head_of(file: Stream) -> bytes:
    """Parquet names its columns at its end, as plain text. So it can be recognised without pyarrow."""
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - 8))
    footer = int.from_bytes(file.read(4), "little")
    file.seek(max(0, size - 8 - footer))
    return MAGIC + file.read(min(footer, HEAD_BYTES))


def format_for(export: Export) -> Format:
    column = bytes([len(export.column)]) + export.column

    def read(file: Path, stream: Stream) -> Iterator[Part]:
        return export.parts(_rows(stream))

    return Format(export.name, lambda head: head.startswith(MAGIC) and column in head, read)


def _rows(stream: Stream) -> Iterator[Found]:
    """Each row, with its number in place of a line's."""
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise BadRequest("it is Parquet, which needs an extra: pip install 'steadyspan[parquet]'") from None

    def plain(column: Any) -> Any:
        # Python's dates cannot hold nanoseconds.
        is_time = pyarrow.types.is_timestamp(column.type)
        return (column.cast(pyarrow.int64()) if is_time else column).to_pylist(maps_as_pydicts="lossy")

    number = 0
    try:
        table = ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
        for batch in table.iter_batches(_ROWS, use_threads=False):
            names = batch.schema.names
            for row in zip(*map(plain, batch.columns), strict=True):
                number += 1
                yield number, dict(zip(names, row, strict=True))
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError):
        raise BadRequest("the Parquet data is damaged") from None
