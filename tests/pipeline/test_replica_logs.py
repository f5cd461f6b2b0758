"""Behind Kafka, a run's log records reach the replica that has its spans, and then the backend."""

import pytest

from gateway.otlp import logs_of, record, request_of
from gateway.runs import Script
from pipeline.programs import Replicas, Stack, until
from pipeline.test_large import backend, written
from pipeline.traffic import send

pytestmark = pytest.mark.slow

CALL = {"id": "1", "function": {"name": "fetch", "arguments": "{}"}}
EXCHANGE = [
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "Error: permission denied"},
]


def storm(number):
    """Requests with a run's spans and with its log records. Only the records show that it is stuck."""
    script = Script(number)
    records = [
        record(
            "gen_ai.client.inference.operation.details",
            {"gen_ai.input.messages": EXCHANGE * turn},
            of=script.model(),
        )
        for turn in range(10)
    ]
    last = record(f"last {number}", of=script.agent(str(number)).spans[-1])
    return request_of(script.spans), logs_of([*records, last])


def test_content_in_log_records_is_judged_on_every_partition(tmp_path):
    runs, path = {number: storm(number) for number in range(1, 61)}, tmp_path / "out.jsonl"
    # Together they are more than the backend takes at once.
    large = [record(f"large {number}", body="x" * 2_500_000) for number in range(2)]
    records = {("logRecords", f"last {n}") for n in runs} | {("logRecords", r.event_name) for r in large}
    roots = {("spans", f"invoke_agent {number}") for number in runs}

    with Stack(tmp_path) as stack:
        url = Replicas(stack, backend(stack, path, 4)).url
        send(url.replace("traces", "logs"), b"".join(logs for _, logs in runs.values()) + logs_of(large))
        assert until(lambda: records <= written(path).keys())
        send(url, b"".join(spans for spans, _ in runs.values()))
        assert until(lambda: roots <= written(path).keys())

    found = written(path)
    assert {found[root]["attributes"]["steadyspan.pattern"]["stringValue"] for root in roots} == {
        "retry_storm"
    }
