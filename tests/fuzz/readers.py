"""Fuzzes the parsers that are written in Python: `python readers.py TARGET [libFuzzer's options]`.

Each gives a result or a clear error, and anything else is a finding. The kernels run under it too.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import atheris

with atheris.instrument_imports(include=["steadyspan"]):
    from steadyspan import Settings
    from steadyspan.analysis.enrich import enrich
    from steadyspan.analysis.labels import read_labels
    from steadyspan.dialects.outcome_table import load_outcomes
    from steadyspan.dialects.reader import Reader
    from steadyspan.dialects.step import FAILED, TOOL
    from steadyspan.inputs.convert import to_protobuf
    from steadyspan.inputs.files import InputError, Inputs
    from steadyspan.inputs.raw import RawSpan
    from steadyspan.runs.replay import replay

sys.path.insert(0, str(Path(__file__).parents[1]))
from files import backends
from scripted import Script
from transcripts import writers

SETTINGS = Settings()
READER = Reader(SETTINGS)
TABLE = load_outcomes(())
KEYS = sorted(READER.keys)
SCOPES = ["", "openinference.instrumentation.langchain", "strands.telemetry.tracer", "gcp.vertex.agent", "ai"]
SCRATCH = tempfile.TemporaryDirectory()
GIVEN, ONCE, TWICE = (Path(SCRATCH.name, name) for name in ("given", "once.jsonl", "twice.jsonl"))

# Making a reader, and waiting for the disk or for a file's writer, would take nearly all of the time.
mock.patch("steadyspan.analysis.enrich.Reader", lambda settings: READER).start()
mock.patch("os.fsync", lambda descriptor: None).start()
mock.patch("steadyspan.inputs.growing._PATIENCE_SECONDS", 0).start()


def files(data):
    """Whatever `enrich` writes can be read, and enriching it again changes nothing."""
    GIVEN.write_bytes(data)
    with contextlib.suppress(InputError):
        with Inputs([GIVEN]) as inputs:
            enrich(inputs, SETTINGS, ONCE)
        if ONCE.stat().st_size:
            with Inputs([ONCE], on_problem=sys.exit) as inputs:
                enrich(inputs, SETTINGS, TWICE)
            assert ONCE.read_bytes() == TWICE.read_bytes()


def formats(data):
    """The same for exports and transcripts, where a bad record must not stop the rest."""
    GIVEN.write_bytes(data)
    with Inputs([GIVEN], on_problem=lambda problem: None) as inputs:
        enrich(inputs, SETTINGS, ONCE)
    with Inputs([ONCE], on_problem=sys.exit) as inputs:
        enrich(inputs, SETTINGS, TWICE)
    assert ONCE.read_bytes() == TWICE.read_bytes()


def spans(data):
    """Lines of a key's number and its value. An empty line starts the next span."""
    records = []
    for span_id, lines in enumerate(data.split(b"\n\n")[:20], 1):
        pairs = (line for line in lines.split(b"\n") if line)
        values = {KEYS[line[0] % len(KEYS)]: line[1:].decode("utf-8", "surrogateescape") for line in pairs}
        error = "failed" if len(lines) % 7 == 0 else None
        span = RawSpan("span", SCOPES[len(lines) % len(SCOPES)], values, error=error, span_id=span_id)
        span.parent_id, span.start_ns, span.end_ns = len(lines) % 6, span_id, 30 - span_id
        records.append(READER.record(span))
    for judged in replay(SETTINGS, [(1, records)]):
        for run, _ in judged.runs:
            assert run.verdict.wasted_tokens <= run.verdict.input_tokens + run.verdict.output_tokens


def outcomes(data):
    """A tool's name, arguments, result and error, with NUL between them. A call is always read as one."""
    texts = data.decode("utf-8", "surrogateescape").split("\0")
    keys = "gen_ai.tool.name", "gen_ai.tool.call.arguments", "gen_ai.tool.call.result"
    values = {"gen_ai.operation.name": "execute_tool", **dict(zip(keys, texts, strict=False))}
    step = READER.read(RawSpan("span", "", values, (), texts[3] if len(texts) > 3 else None))
    assert step.kind == TOOL
    assert (step.outcome == FAILED) == bool(step.cause) == bool(step.fingerprint)
    READER.classifier.complaint(texts[-1])


def labels(data):
    GIVEN.write_bytes(data)
    with contextlib.suppress(InputError):
        read_labels(GIVEN)


def seeds():
    script = Script()
    with script.agent() as agent:
        agent.call("read", {"path": "a"}, {"content": [{"type": "text", "text": "1 + 1 = 3"}]})
        agent.call("read", {"path": "b"}, error="not found")
    line = script.otlp()
    message = to_protobuf(line)
    attributes = [
        b"\n".join(bytes([KEYS.index(k)]) + str(v).encode() for k, v in span.attributes.items() if k in KEYS)
        for span in script.spans
    ]
    raw = backends.raw_spans([json.loads(line)])[-3:]
    exports = [json.dumps(list(map(writer, raw))) for writer in backends.WRITERS.values()]
    exports += ["\n".join(json.dumps(writer(span)) for span in raw) for writer in backends.WRITERS.values()]
    sessions = {
        writer: writer().work("Read.", [[("cat a", "no", 1)]]).content() for writer in writers.WRITERS
    }
    transcripts = [
        "".join(json.dumps(row) + "\n" for row in (content if writer in writers.LINES else [content]))
        for writer, content in sessions.items()
    ]
    return {
        files: [
            line,
            json.dumps(json.loads(line), indent=1).encode(),
            len(message).to_bytes(4) + message,
            message,
        ],
        formats: [text.encode() for text in (*exports, *transcripts)],
        spans: [b"\n\n".join(attributes)],
        outcomes: [
            f'bash\0{{"command": "make | tail"}}\0{example}'.encode()
            for entries in (TABLE.envelopes, TABLE.openings, TABLE.lines, TABLE.causes)
            for entry in entries
            for example in entry.examples
        ]
        + [b'get\0{"id": 1}\0{"status": 404, "error": {"message": "no"}, "metadata": {"exit": 1}}\0failed'],
        labels: [b"trace_id,outcome,set\r\n" + b"ab" * 16 + b",failure,one\r\n"],
    }


if __name__ == "__main__":
    target = {target.__name__: target for target in (files, formats, spans, outcomes, labels)}[
        sys.argv.pop(1)
    ]
    for number, seed in enumerate(seeds()[target]):
        Path(sys.argv[-1], f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, target)
    atheris.Fuzz()
