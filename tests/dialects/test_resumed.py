"""`gemini -p --resume` keeps its session's id, and gives that to every request."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateway.otlp import marks_of, pairs, request_of, span, spans_in
from gateway.runs import Gateway
from steadyspan import analyze
from steadyspan.inputs.convert import to_json

SESSION = "a5a613e1-4525-4fc4-9550-6ec99ecb53fa"
CALL = {
    "gen_ai.operation.name": "llm_call",
    "gen_ai.conversation.id": SESSION,
    "gen_ai.prompt.name": SESSION,
    "gen_ai.input.messages": '[{"role":"user","parts":[{"text":"Cut at its lim',
}


@pytest.fixture
def requests():
    """Three calls of one process, and then two of the next."""
    made = []
    for turn, pid in enumerate([70, 70, 70, 71, 71], 1):
        call = span(turn, turn, 0, "llm_call", CALL, turn, turn + 0.5)
        request = ExportTraceServiceRequest.FromString(request_of([call], scope="gemini-cli"))
        request.resource_spans[0].resource.attributes.extend(pairs({"process.pid": pid}))
        made.append(request.SerializeToString())
    return made


@pytest.mark.parametrize("convert", [bytes, to_json])
def test_each_process_has_its_own_run_in_a_file(requests, convert, tmp_path):
    (path := tmp_path / "traces").write_bytes(convert(b"".join(requests)))
    assert [run.turns for run in analyze(path).runs] == [3, 2]


def test_each_process_has_its_own_run_in_the_gateway(requests):
    annotate = Gateway().annotator.annotate
    assert [marks_of(*spans_in(annotate(request)))["turns"] for request in requests] == [1, 2, 3, 1, 2]
