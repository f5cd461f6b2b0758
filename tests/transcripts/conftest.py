import json

import pytest

from files.conftest import report, run
from steadyspan.inputs.files import Inputs

__all__ = ["report", "run"]


@pytest.fixture
def save(tmp_path):
    """Writes a list as JSON lines, and anything else as one indented document."""

    def write(content, name="session.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".jsonl"):
            path.write_text("".join(json.dumps(row) + "\n" for row in content))
        else:
            path.write_text(json.dumps(content, indent=2))
        return path

    return write


@pytest.fixture
def counts(report):
    """Each run's turns, input tokens and output tokens."""
    return lambda *paths: [
        (r["turns"], r["input_tokens"], r["output_tokens"]) for r in report(*paths)["runs"]
    ]


@pytest.fixture
def spans():
    """The spans of one operation in these files, by their end."""

    def read(path, operation):
        found = (s for s in Inputs([path]).spans() if s.attributes["gen_ai.operation.name"] == operation)
        return sorted(found, key=lambda span: span.end_ns)

    return read


@pytest.fixture
def lineage():
    """For each model call, the names of the spans above it."""

    def read(path):
        by_id = {span.span_id: span for span in Inputs([path]).spans()}

        def above(span):
            return [*above(by_id[span.parent_id]), by_id[span.parent_id].name] if span.parent_id else []

        calls = sorted((s for s in by_id.values() if s.name.startswith("chat")), key=lambda s: s.end_ns)
        return [" > ".join(name.partition(" ")[2] for name in above(call)) for call in calls]

    return read
