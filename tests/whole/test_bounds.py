"""What is held for runs stays within its limit, and the figure that is reported for it is true."""

import gc
import tracemalloc

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from gateway.otlp import request_of, span
from sdk.test_processor import AGENT, chat
from steadyspan import Settings, StabilityProcessor
from steadyspan.gateway.annotator import Annotator
from steadyspan.metrics.runs import RunMetrics

MIB = 1 << 20


def held_after(work):
    """The bytes of Python objects that `work` leaves behind, with what it returns."""
    tracemalloc.start()
    kept = work()
    gc.collect()
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del kept
    return size


def named(number):
    name = f"{number}".ljust(200, "x")
    return chat(**{"gen_ai.request.model": name, "gen_ai.agent.name": name})


def many_tiny_runs(tracer):
    for _ in range(3000):
        root = tracer.start_span("root", attributes=AGENT)
        tracer.start_span("chat", trace.set_span_in_context(root), attributes=chat()).end()


def roots_kept_alive(tracer):
    roots = [tracer.start_span("root") for _ in range(150)]
    for root in roots:
        for number in range(50):
            tracer.start_span("chat", trace.set_span_in_context(root), attributes=named(number)).end()
    return roots


def conversations(tracer):
    for talk in range(150):
        with tracer.start_as_current_span("root", attributes=AGENT | {"gen_ai.conversation.id": f"{talk}"}):
            for number in range(50):
                tracer.start_span("chat", attributes=named(number)).end()


def a_task_that_schedules_itself(tracer):
    last = tracer.start_span("tick")
    for _ in range(20_000):
        last.end()
        last = tracer.start_span("tick", trace.set_span_in_context(last))
    return last


@pytest.mark.parametrize(
    "shape", [many_tiny_runs, roots_kept_alive, conversations, a_task_that_schedules_itself]
)
def test_the_processor_keeps_to_its_limit(shape):
    def used(*processors):
        provider = TracerProvider(shutdown_on_exit=False)
        for processor in processors:
            provider.add_span_processor(processor)
        return held_after(lambda: shape(provider.get_tracer("app")))

    processor = StabilityProcessor(max_memory_mib=1)
    assert used(processor) - used() < 2 * MIB
    assert (processor.errors, processor.memory_bytes <= 1.1 * MIB) == (0, True)


@pytest.mark.parametrize("root", [[], [1]], ids=["open", "finished"])
def test_the_gateway_keeps_to_its_limit(root):
    annotator = Annotator(Settings(), RunMetrics(Settings(max_memory_mib=1)).record, lambda report: None, MIB)

    def work():
        for trace_id in range(1, 201):
            steps = [span(trace_id, number, 1, attributes=named(number)) for number in range(2, 52)]
            annotator.annotate(request_of(steps + [span(trace_id, span_id) for span_id in root]))
        # These two have limits of their own.
        annotator.annotated = annotator.last_reports = None

    assert held_after(work) < 2 * MIB
    assert annotator.size <= MIB
