"""Copies OTLP and adds our attributes. It reads twice, as a step's agent span may come much later."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

import msgspec

from steadyspan.analysis.annotate_json import annotate, encode_attributes
from steadyspan.analysis.findings import Findings, Judgement
from steadyspan.analysis.load import Part, Traces
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.files import STDIN, InputError, Inputs
from steadyspan.output import replacing
from steadyspan.runs.replay import Replay
from steadyspan.settings import Settings
from steadyspan.verdict import OUR_KEYS

_Row: TypeAlias = tuple[int, str, bytes]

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
        for bundle in inputs.bundles(
            lambda bundle, _: bundle, alone=True, stage="Writing", on_problem=on_damage
        ):
            row, readable = traces.bundle(bundle[0].key)
            rows = traces.database.execute("SELECT trace, spans FROM added WHERE bundle = ?", (row,))
            added, numbers = {trace: _decode(spans) for trace, spans in rows}, set(readable)
            for batch in bundle:
                if batch.made is not None and batch.file in replaced:
                    raise InputError(
                        f"{output} is not OTLP, and may hold more than spans: choose another name"
                    )
                # A live session may have more batches by now, and its roots are in the last.
                if batch.made or batch.number in numbers:
                    stream.writelines(annotate(batch.json(), added, OUR_KEYS))
                elif batch.file != STDIN and batch.file not in replaced:
                    continue
                elif batch.framed:
                    on_damage(batch.place)
                    continue
                else:
                    stream.write(batch.data)
                stream.write(b"\n")


def _judge(traces: Traces, settings: Settings, findings: Findings) -> None:
    """Fill a table with the attributes to add, by bundle and trace."""

    def additions(
        judged: Replay, parts: list[list[Part]]
    ) -> Iterator[tuple[list[Judgement | None], list[_Row]]]:
        judgements, rows = findings.annotate(judged), []
        for (trace_id, by_span), own in zip(judged.attributes.items(), parts, strict=True):
            for part in own:
                ids = (record.span_id for record in traces.part(part.start, part.size))
                found = {span: encode_attributes(by_span[span]) for span in ids if span in by_span}
                rows.append((part.bundle, f"{trace_id:032x}", msgspec.msgpack.encode(found)))
        yield judgements, rows

    database = traces.database
    database.executescript("CREATE TABLE added (bundle, trace, spans); CREATE INDEX at ON added (bundle);")
    for judgements, rows in traces.judged(settings, additions):
        findings.count(*judgements)
        database.executemany("INSERT INTO added VALUES (?, ?, ?)", rows)
