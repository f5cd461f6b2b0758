"""Plays every scripted run of one example, in that example's environment, and saves what it exported.

python record.py EXAMPLE FOLDER
"""

import importlib
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))

import incident
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from scripted_model import ScriptedModel

from steadyspan.inputs.convert import to_json

example, folder = importlib.import_module(sys.argv[1]), Path(sys.argv[2])
exporter = InMemorySpanExporter()
trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
for run in incident.RUNS:
    exporter.clear()
    with ScriptedModel(getattr(example, "script", incident.script)(run)) as model:
        example.investigate()
    request = encode_spans(exporter.get_finished_spans()).SerializeToString()
    (folder / f"{run}.jsonl").write_bytes(to_json(request))
    counts = {"turns": len(model.requests), "input": model.input_tokens, "output": model.output_tokens}
    (folder / f"{run}.counts").write_text(json.dumps(counts))
