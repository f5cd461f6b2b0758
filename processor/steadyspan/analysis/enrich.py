"""Copies OTLP and adds our attributes. It reads twice, as a span's owner may come much later in the files."""

from contextlib import closing
from pathlib import Path

import msgspec

from steadyspan.analysis.annotate_json import encode_attributes, mark
from steadyspan.analysis.load import Traces
from steadyspan.inputs.files import STDIN, InputError, Inputs
from steadyspan.output import replacing
from steadyspan.runs.replay import replay
from steadyspan.settings import Settings
from steadyspan.verdict import OUR_KEYS

_decode_marks = msgspec.msgpack.Decoder(dict[str, dict[int, bytes]]).decode


def enrich(inputs: Inputs, settings: Settings, output: Path) -> None:
    """Write each request as a line of OTLP/JSON.

    An unreadable line is left out, unless that would lose it: then it is copied as it is.
    """
    replaced = inputs.replaced_by(output)
    if replaced and len(inputs.files) > 1 and replaced[0] not in inputs.named:
        raise InputError(f"{output} is in a folder that is being read, so its spans would be written twice")

    def on_damage(problem: str) -> None:
        if replaced:
            raise InputError(f"{output} is left as it was, as part of the input could not be copied")

    with replacing(output) as stream, closing(Traces(inputs, settings)) as traces:
        _judge(traces, settings)
        for batch in inputs.batches("Writing", on_damage):
            rows = traces.database.execute("SELECT spans FROM marks WHERE place = ?", (batch.key,)).fetchall()
            if rows:
                marks = {key: value for (row,) in rows for key, value in _decode_marks(row).items()}
                stream.writelines(mark(batch.json(), marks, OUR_KEYS))
            elif batch.file != STDIN and batch.file not in replaced:
                continue
            elif batch.framed:
                on_damage(batch.place)
                continue
            else:
                stream.write(batch.data)
            stream.write(b"\n")


def _judge(traces: Traces, settings: Settings) -> None:
    """Fill a table of marks by batch. A batch without a row could not be read."""
    database = traces.database
    database.executescript("CREATE TABLE marks (place BLOB, spans BLOB); CREATE INDEX at ON marks (place);")
    insert = "INSERT INTO marks VALUES (?, ?)"
    for batch in traces.read():
        database.execute(insert, (batch.key, msgspec.msgpack.encode({})))
    for trace_id, parts in traces:
        judged = replay(settings, trace_id, [record for part in parts.values() for record in part]).attributes
        for place, records in parts.items():
            marks = {
                record.span_id: encode_attributes(attributes)
                for record in records
                if (attributes := judged.get(record.span_id))
            }
            database.execute(insert, (place, msgspec.msgpack.encode({f"{trace_id:032x}": marks})))
