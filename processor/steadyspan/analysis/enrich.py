"""Copies OTLP and adds our attributes. It reads twice, as a step's agent span may come much later."""

from contextlib import closing
from pathlib import Path

import msgspec

from steadyspan.analysis.annotate_json import annotate, encode_attributes
from steadyspan.analysis.findings import Findings
from steadyspan.analysis.load import Traces
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.files import STDIN, InputError, Inputs
from steadyspan.output import replacing
from steadyspan.settings import Settings
from steadyspan.verdict import OUR_KEYS

_decode = msgspec.msgpack.Decoder(dict[int, bytes]).decode


def enrich(inputs: Inputs, settings: Settings, output: Path, findings: Findings | None = None) -> None:
    """Write each request as a line of OTLP/JSON.

    An unreadable line is left out, unless that would lose it: then it is copied as it is.
    """
    findings = findings or Findings()
    replaced = inputs.replaced_by(output)
    if replaced and len(inputs.files) > 1 and replaced[0] not in inputs.named:
        raise InputError(f"{output} is in a folder that is being read, so its spans would be written twice")

    def on_damage(problem: str) -> None:
        if replaced:
            raise InputError(f"{output} is left as it was, as part of the input could not be copied")

    with replacing(output) as stream, closing(Traces(inputs, Reader(settings))) as traces:
        _judge(traces, settings, findings)
        findings.check_applied(inputs)
        execute = traces.database.execute
        for batch in inputs.batches("Writing", on_damage):
            if batch.made is not None and batch.file in replaced:
                raise InputError(f"{output} is not OTLP, and may hold more than spans: choose another name")
            # A live session may have more batches by now, and its roots are in the last.
            if batch.made or execute("SELECT 1 FROM readable WHERE batch = ?", (batch.key,)).fetchone():
                rows = execute("SELECT trace, spans FROM added WHERE batch = ?", (batch.key,))
                stream.writelines(
                    annotate(batch.json(), {trace: _decode(row) for trace, row in rows}, OUR_KEYS)
                )
            elif batch.file != STDIN and batch.file not in replaced:
                continue
            elif batch.framed:
                on_damage(batch.place)
                continue
            else:
                stream.write(batch.data)
            stream.write(b"\n")


def _judge(traces: Traces, settings: Settings, findings: Findings) -> None:
    """Fill a table with the attributes to add, by batch and trace."""
    database = traces.database
    database.executescript("CREATE TABLE added (batch, trace, spans); CREATE INDEX at ON added (batch);")
    for judged in traces.replays(settings):
        findings.annotate(judged)
        for trace_id, by_span in judged.attributes.items():
            for batch, records in traces.parts(trace_id):
                found = {
                    r.span_id: encode_attributes(by_span[r.span_id]) for r in records if r.span_id in by_span
                }
                row = batch, f"{trace_id:032x}", msgspec.msgpack.encode(found)
                database.execute("INSERT INTO added VALUES (?, ?, ?)", row)
