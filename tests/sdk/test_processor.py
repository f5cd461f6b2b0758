"""The span processor's promises to the application. `make test-sdks` runs these on each kind of SDK."""

import gc
import logging
import os
import subprocess
import sys
import threading
import time
import tracemalloc
import weakref
from importlib.metadata import version
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import ConcurrentMultiSpanProcessor, SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from scripted import Script, ours
from steadyspan import StabilityProcessor
from steadyspan.runs.sequence import Sequence
from steadyspan.sdk.fallback import fields_are_known

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "analyst"}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "run_sql"}
SECRET = "hunter2secret"


def chat(input_tokens=100, **more):
    usage = {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": 10}
    return {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", **usage, **more}


class App:
    def __init__(self, *processors, last=False, exporting=SimpleSpanProcessor, **options):
        self.processor, *others = processors or [StabilityProcessor()]
        self.provider, self.exporter = (
            TracerProvider(shutdown_on_exit=False, **options),
            InMemorySpanExporter(),
        )
        for processor in [self.processor, *others, exporting(self.exporter)][:: -1 if last else 1]:
            self.provider.add_span_processor(processor)
        self.tracer = self.provider.get_tracer("app")

    def span(self, attributes=None, **options):
        return self.tracer.start_as_current_span("span", attributes=attributes, **options)

    def step(self, attributes=None, **options):
        self.tracer.start_span("step", attributes=attributes, **options).end()

    def storm(self):
        with self.span(AGENT):
            for turn in range(10):
                self.step(chat(100 + turn))
                with self.span({**TOOL, "gen_ai.tool.call.arguments": SECRET}) as span:
                    span.set_status(trace.StatusCode.ERROR, f"no connection to {SECRET}")

    @property
    def spans(self):
        self.provider.force_flush()
        return self.exporter.get_finished_spans()


def test_this_sdk_gets_the_quick_way():
    assert fields_are_known()


@pytest.mark.parametrize("last", [False, True], ids=["first", "last"])
@pytest.mark.parametrize("exporting", [SimpleSpanProcessor, BatchSpanProcessor])
@pytest.mark.parametrize("concurrent", [False, True], ids=["in turn", "concurrent"])
def test_every_exporter_sees_the_attributes(last, exporting, concurrent):
    options = {"active_span_processor": ConcurrentMultiSpanProcessor()} if concurrent else {}
    app = App(last=last, exporting=exporting, **options)
    app.storm()
    assert all("state" in ours(span) for span in app.spans)
    assert (ours(app.spans[-1])["pattern"], app.processor.errors) == ("retry_storm", 0)
    app.provider.shutdown()


def test_a_full_span_keeps_all_of_its_own_attributes():
    app, own = App(span_limits=SpanLimits(max_span_attributes=4)), chat()
    app.step(own)
    (span,) = app.spans
    assert own.items() <= dict(span.attributes).items()
    assert (ours(span)["turns"], span.dropped_attributes) == (1, 0)


def test_other_spans_leave_as_they_came():
    app = App()
    with app.span({"http.route": "/"}):
        app.step({"db.system": "sqlite"})
    assert [dict(span.attributes) for span in app.spans] == [{"db.system": "sqlite"}, {"http.route": "/"}]


def test_two_processors_enrich_once():
    app = App(StabilityProcessor(), StabilityProcessor(token_budget=1))
    app.storm()
    assert (ours(app.spans[-1])["turns"], ours(app.spans[0])["state"]) == (10, "stable")


@pytest.mark.parametrize(
    "odd",
    [
        {"gen_ai.usage.input_tokens": "250"},
        {"gen_ai.usage.input_tokens": 250.0},
        {"gen_ai.usage.input_tokens": -5},
        {"gen_ai.usage.input_tokens": 10**12},
        {"gen_ai.usage.cache_read.input_tokens": "many"},
        {"gen_ai.response.finish_reasons": ("length",)},
        {"gen_ai.operation.name": "embeddings"},
        {"gen_ai.agent.name": "critic"},
    ],
    ids=str,
)
def test_a_run_of_like_spans_is_read_as_the_same_spans_in_wrappers_are(odd):
    usual = {"gen_ai.usage.cache_read.input_tokens": 7, "gen_ai.response.finish_reasons": ("stop",)}
    spans = [chat(100 * turn, **usual, **{"gen_ai.agent.name": "analyst"}) for turn in range(1, 8)]
    spans[3:5] = [span | odd for span in spans[3:5]]
    bare, wrapped = App(), App()
    with bare.span(AGENT):
        for attributes in spans:
            bare.step(attributes)
    with wrapped.span(AGENT):
        for attributes in spans:
            with wrapped.span():
                wrapped.step(attributes)
    assert [ours(s) for s in bare.spans if ours(s)] == [ours(s) for s in wrapped.spans if ours(s)]


@pytest.mark.parametrize(
    "stage",
    [
        "sdk.hooks.ref",
        "dialects.reader.Reader.role",
        "dialects.reader.Reader.read",
        "runs.run.Run.begin",
        "runs.run.Run.close",
        "runs.sequence.Sequence.model_step",
        "runs.sequence.Sequence.tool_step",
        "runs.run.diagnose",
        "attribution.candidates.Candidates.observe",
        "verdict.Verdict.to_attributes",
        "metrics.runs.RunMetrics.count",
    ],
)
def test_a_fault_at_any_stage_harms_neither_the_application_nor_its_spans(stage, monkeypatch, caplog):
    def own(app):
        return [{k: v for k, v in s.attributes.items() if not k.startswith("steadyspan.")} for s in app.spans]

    def fail(*arguments):
        raise RuntimeError(SECRET)

    (sound := App()).storm()
    monkeypatch.setattr(f"steadyspan.{stage}", fail)
    with caplog.at_level(logging.DEBUG):
        (broken := App()).storm()
    assert own(broken) == own(sound)
    assert broken.processor.errors > 0
    assert 0 < len(caplog.records) <= 5
    assert SECRET not in caplog.text


def test_a_callback_that_raises_costs_no_attribute():
    app = App(StabilityProcessor(on_verdict=lambda verdict, context: 1 / 0))
    app.storm()
    assert app.processor.errors == 2
    assert all("state" in ours(span) for span in app.spans)


def test_no_attribute_holds_content():
    script = Script()
    with script.agent(task=f"Find {SECRET} in the orders") as agent:
        for _ in range(10):
            agent.call("run_sql", SECRET, error=f"no table {SECRET}", say=f"I will look for {SECRET} again")
    assert script.run["state"] == "unstable"
    assert SECRET not in str([ours(span) for span in script.spans])


@pytest.mark.skipif(version("opentelemetry-sdk") < "1.46", reason="no public way to write to an ending span")
def test_an_sdk_whose_fields_have_moved_gives_the_same_attributes(monkeypatch):
    def attributes():
        (app := App()).storm()
        return [{k: v for k, v in ours(span).items() if k != "suspect.span_id"} for span in app.spans]

    quick = attributes()
    monkeypatch.setattr("steadyspan.sdk.processor.fields_are_known", lambda: False)
    assert attributes() == quick


def test_work_that_starts_after_its_parent_ended_still_has_its_agent():
    app = App()
    with app.span(AGENT):
        with app.span() as request:
            app.step(chat())
        app.step(chat(), context=trace.set_span_in_context(request))
    assert (ours(app.spans[-2])["turn"], ours(app.spans[-1])["turns"]) == (2, 2)


def test_work_that_outlives_its_root_is_judged_and_expires():
    app = App(StabilityProcessor(idle_seconds=0.01))
    with app.span(AGENT) as root:
        app.step(chat())
    app.step(chat(), context=trace.set_span_in_context(root))
    assert (app.processor.runs_in_flight, app.processor.evictions) == (1, 0)
    time.sleep(0.03)
    assert ours(app.spans[-1])["state"] == "stable"
    assert (app.processor.runs_in_flight, app.processor.evictions) == (0, 1)


@pytest.mark.parametrize("conversation", [{}, {"gen_ai.conversation.id": "c"}], ids=["alone", "conversation"])
def test_spans_that_are_made_after_their_root_has_ended_count_in_its_run(conversation):
    reader = InMemoryMetricReader()
    app = App(StabilityProcessor(meter_provider=MeterProvider([reader], shutdown_on_exit=False)))
    with app.span(AGENT | conversation) as root:
        app.step(chat())
    for before in 20, 10:
        late = app.tracer.start_span("chat", trace.set_span_in_context(root), attributes=chat(200))
        late.end(root.end_time - before)
    assert (app.processor.runs_in_flight, ours(app.spans[-1])["state"]) == (0, "stable")
    app.processor.shutdown()
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    totals = {metric.name: sum(point.value for point in metric.data.data_points) for metric in scope.metrics}
    assert (totals["steadyspan.runs"], totals["steadyspan.tokens.input"]) == (1, 500)


def points(reader, name):
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    return next((metric.data.data_points for metric in scope.metrics if metric.name == name), [])


def test_a_late_span_does_not_take_the_blame_for_a_failed_run():
    reader = InMemoryMetricReader()
    app = App(StabilityProcessor(meter_provider=MeterProvider([reader], shutdown_on_exit=False)))
    with app.span(AGENT) as root:
        app.step(chat())
        with app.span(TOOL) as call:
            call.set_status(trace.StatusCode.ERROR, "connection refused")
        root.set_status(trace.StatusCode.ERROR)
    app.tracer.start_span("chat", trace.set_span_in_context(root), attributes=chat(200)).end(root.end_time)
    (tokens,) = points(reader, "steadyspan.tokens.input")
    assert (tokens.value, "run_sql" in tokens.attributes.values()) == (300, True)


def test_an_agent_span_that_is_made_after_its_root_has_ended_is_no_second_run():
    reader = InMemoryMetricReader()
    app = App(StabilityProcessor(meter_provider=MeterProvider([reader], shutdown_on_exit=False)))
    with app.span(AGENT) as root:
        app.step(chat())
    late = app.tracer.start_span("agent", trace.set_span_in_context(root), attributes=AGENT)
    app.tracer.start_span("chat", trace.set_span_in_context(late), attributes=chat(200)).end(root.end_time)
    late.end(root.end_time)
    assert (app.processor.runs_in_flight, app.processor.errors) == (0, 0)
    app.processor.shutdown()
    assert sum(point.value for point in points(reader, "steadyspan.runs")) == 1


def test_a_lone_call_is_no_stray_of_its_own_late_child():
    reader = InMemoryMetricReader()
    app = App(StabilityProcessor(meter_provider=MeterProvider([reader], shutdown_on_exit=False)))
    root = app.tracer.start_span("chat", attributes=chat())
    root.end()
    inside, client = trace.set_span_in_context(root), app.provider.get_tracer("client")
    client.start_span("chat", inside, attributes=chat(), start_time=root.start_time).end(root.end_time)
    app.processor.shutdown()
    assert sum(point.value for point in points(reader, "steadyspan.runs")) == 1


def test_a_busy_run_does_not_expire_however_long_since_the_last_sweep():
    app = App(StabilityProcessor(idle_seconds=0.3))
    with app.span(AGENT):
        app.step(chat())
        time.sleep(0.5)
        app.step(chat())
        app.processor.force_flush()
    assert (ours(app.spans[-1])["turns"], app.processor.evictions) == (2, 0)


def test_a_background_agent_that_has_finished_is_let_go_within_a_minute():
    app = App()
    with app.span() as request:
        pass
    with app.span(AGENT, context=trace.set_span_in_context(request)):
        app.step(chat())
    assert app.processor.runs_in_flight == 1
    app.processor._hooks.engine.runs._clock = lambda: time.monotonic() + 61
    app.processor.force_flush()
    assert app.processor.runs_in_flight == 0


def test_usage_that_only_the_outer_of_two_instrumentors_has_counts_once():
    app = App(StabilityProcessor(token_budget=200))
    with app.span({**AGENT, "gen_ai.usage.input_tokens": 300}):
        for _ in range(3):
            with app.span(chat()):
                app.step({"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"})
    run = ours(app.spans[-1])
    assert (run["turns"], run["tokens.input"], run["pattern"]) == (3, 300, "budget_exhaustion")


def test_nested_calls_that_show_nothing_in_common_are_separate_turns():
    app, bare = App(), {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
    with app.span(AGENT), app.span(bare):
        app.step(bare)
    assert ours(app.spans[-1])["turns"] == 2


def test_an_agent_named_after_its_first_step_gets_its_own_settings():
    app = App(StabilityProcessor(agents={"intern": {"token_budget": 50}}))
    with app.span():
        app.step(TOOL)
        app.step(chat(**{"gen_ai.agent.name": "intern"}))
    assert ours(app.spans[-1])["pattern"] == "budget_exhaustion"


def test_calls_that_fail_side_by_side_are_no_storm():
    app = App()
    with app.span(AGENT):
        spans = [app.tracer.start_span("chat", attributes=chat(), start_time=10**9) for _ in range(12)]
        for number, span in enumerate(spans):
            span.set_status(trace.StatusCode.ERROR, "429 Too Many Requests")
            span.end(2 * 10**9 + number)
    assert ours(app.spans[-1])["state"] == "stable"


@pytest.mark.parametrize("content", [{}, {"gen_ai.output.messages": '[{"role":"assistant","parts":[]}]'}])
def test_a_slow_model_does_not_make_a_storm_look_like_patience(content):
    app, second = App(), 10**9
    with app.span(AGENT):
        for start in range(second, 800 * second, 71 * second):
            app.tracer.start_span("chat", attributes=chat(**content), start_time=start).end(
                start + 70 * second
            )
            call = app.tracer.start_span("call", attributes=TOOL, start_time=start + 70 * second)
            call.set_status(trace.StatusCode.ERROR, "connection refused by the server")
            call.end(start + 71 * second)
    assert (ours(app.spans[-1])["state"], ours(app.spans[-1])["pattern"]) == ("unstable", "retry_storm")


def test_a_subclass_keeps_its_own_hooks():
    class Counting(StabilityProcessor):
        started = 0

        def on_start(self, span, parent_context=None):
            self.started += 1
            super().on_start(span, parent_context)

    (app := App(Counting())).storm()
    assert (app.processor.started, ours(app.spans[-1])["state"]) == (21, "unstable")


def test_roots_that_never_end_take_no_more_and_more_memory():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(processor := StabilityProcessor(max_runs=50))
    tracer, sizes = provider.get_tracer("app"), []
    tracemalloc.start()
    for _ in range(3):
        for _ in range(1500):
            root = tracer.start_span("root", attributes=AGENT)
            tracer.start_span("chat", trace.set_span_in_context(root), attributes=chat()).end()
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert (processor.runs_in_flight, processor.evictions, processor.errors) == (50, 4450, 0)
    assert max(sizes) < 2_000_000


def test_a_span_is_never_kept_alive():
    app = App()
    abandoned = app.tracer.start_span("root", attributes=AGENT)
    app.step(chat(), context=trace.set_span_in_context(abandoned))
    watch = weakref.ref(abandoned)
    del abandoned
    gc.collect()
    assert watch() is None


def test_threads_that_share_an_agent_lose_no_turn():
    app, interval = App(), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    with app.span(AGENT) as root:
        context = trace.set_span_in_context(root)
        work = lambda: [app.step(chat(), context=context) for _ in range(200)]  # noqa: E731
        threads = [threading.Thread(target=work) for _ in range(8)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    sys.setswitchinterval(interval)
    assert sorted(ours(span)["turn"] for span in app.spans[:-1]) == list(range(1, 1601))
    assert (ours(app.spans[-1])["tokens.input"], app.processor.errors) == (160_000, 0)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_another_thread_is_judging_goes_on(monkeypatch):
    app, entered, release = App(), threading.Event(), threading.Event()
    real = Sequence.model_step

    def slow(*arguments):
        if threading.current_thread() is not threading.main_thread():
            entered.set(), release.wait()
        return real(*arguments)

    monkeypatch.setattr(Sequence, "model_step", slow)
    with app.span(AGENT) as root:
        options = {"attributes": chat(), "context": trace.set_span_in_context(root)}
        (thread := threading.Thread(target=app.step, kwargs=options)).start()
        entered.wait()
        if not (child := os.fork()):
            threading.Timer(20, os._exit, [2]).start()
            app.step(chat())
            os._exit("turn" not in ours(app.spans[-1]))
        release.set(), thread.join()
    assert os.waitpid(child, 0)[1] == 0


def test_importing_loads_only_what_the_processor_needs():
    program = (
        "import sys; from steadyspan import install; print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=Path(__file__).parent)
    heavy = {"numpy", "rich", "click", "grpc", "google", "yaml", "aiohttp", "genai_prices", "jinja2"}
    assert heavy.isdisjoint(loaded.split())
