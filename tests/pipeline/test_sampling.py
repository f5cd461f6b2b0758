import time

import pytest

from gateway.otlp import logs_of, record
from pipeline.programs import Hop, Stack, until
from pipeline.traffic import Backend, Status, agent_run, request, send

pytestmark = pytest.mark.slow


def failing_calls(turns):
    """Log records which show that each of these model calls came after the same failure."""
    asked = {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": "fetch", "arguments": "{}"}}],
    }
    answer = {"role": "tool", "tool_call_id": "1", "content": "Error: permission denied"}
    event, content = "gen_ai.client.inference.operation.details", {"gen_ai.input.messages": [asked, answer]}
    return logs_of([record(event, content, of=turn) for turn in turns])


def test_tail_sampling_keeps_whole_unstable_traces_however_long_they_run(tmp_path):
    long, short, failed = agent_run(1, 30, stuck=True), agent_run(2, 30, stuck=True), agent_run(3, 3)
    failed[-1].status.code = Status.STATUS_CODE_ERROR
    healthy = [span for number in range(10, 410) for span in agent_run(number, 1)]
    *background, its_root = agent_run(4, 30, stuck=True)
    its_root.end_time_unix_nano = its_root.start_time_unix_nano
    late = agent_run(5, 12)[::2]  # Only its content shows that it is stuck, and that comes after its root.
    wanted = {span.span_id for span in long + short + failed + late + background[-2:]}

    with Stack(tmp_path) as stack, Backend() as backend:
        hop = Hop(stack, backend.endpoint, "tail-sampling.yaml")
        send(hop.url, request([*long[:2], its_root, *late]))
        time.sleep(2)
        send(hop.url.replace("traces", "logs"), failing_calls(late[:-1]))
        send(hop.url, request(short + failed + healthy))
        time.sleep(33)  # The sampler's default is to decide after 30 s.
        assert long[0].span_id not in backend.spans
        send(hop.url, request(long[2:] + background))
        until(lambda: wanted <= backend.spans.keys(), 60)

    assert wanted <= backend.spans.keys()
    assert 0.01 < sum(span.span_id in backend.spans for span in healthy) / len(healthy) < 0.1
