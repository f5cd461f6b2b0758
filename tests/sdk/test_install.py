"""`install()` on the plain SDK. tests/live/test_backends.py has the backends' own clients."""

import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import SpanProcessor, SynchronousMultiSpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from scripted import ours
from steadyspan import Settings, SettingsError, StabilityProcessor, install
from steadyspan.sdk.instrumentor import Instrumentor

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}


class App:
    def __init__(self):
        self.provider, self.exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer, self.user_input = self.provider.get_tracer("app"), []

    def listener(self, verdict, _):
        self.user_input.append(verdict.pattern)

    def run(self, first=lambda: None, midway=lambda: None):
        """The turns and the pattern of a run that spends 200 tokens."""
        with self.tracer.start_as_current_span("request"):
            for before in first, midway:
                before()
                self.tracer.start_span("chat", attributes=CHAT).end()
        verdict = ours(self.exporter.get_finished_spans()[-1])
        return verdict.get("turns"), verdict.get("pattern")


HEALTHY, OVER_BUDGET = (2, "healthy"), (2, "budget_exhaustion")


@pytest.fixture
def app():
    return App()


def test_it_takes_the_global_provider_by_default(app, monkeypatch, caplog):
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: app.provider)
    assert install(token_budget=150).settings.token_budget == 150
    assert (app.run(), caplog.text) == (OVER_BUDGET, "")


@pytest.mark.parametrize("again", [{}, {"token_budget": 150}, {"idle_seconds": 5}], ids=str)
def test_a_second_call_keeps_the_processor_its_settings_and_the_run_in_flight(app, again):
    processor, returned = install(app.provider, token_budget=150), []
    assert app.run(midway=lambda: returned.append(install(app.provider, **again))) == OVER_BUDGET
    assert (returned, processor.errors, app.run()) == ([processor], 0, OVER_BUDGET)


def test_it_finds_a_processor_that_was_added_by_hand(app):
    app.provider.add_span_processor(processor := StabilityProcessor(Settings(token_budget=150)))
    assert install(app.provider, on_verdict=app.listener) is processor
    assert (app.run(), app.user_input[-1]) == (OVER_BUDGET, "budget_exhaustion")


def test_a_whole_settings_object_replaces_earlier_settings_but_not_the_listener(app):
    install(app.provider, token_budget=10**6, on_verdict=app.listener)
    install(app.provider, settings=Settings(token_budget=150))
    assert (app.run(), app.user_input[-1]) == (OVER_BUDGET, "budget_exhaustion")


def test_a_bad_setting_is_raised_and_leaves_the_earlier_ones(app):
    install(app.provider, token_budget=150)
    with pytest.raises(SettingsError, match="token_budget"):
        install(app.provider, token_budget="plenty")
    assert app.run() == OVER_BUDGET


@pytest.mark.parametrize("way", ["install", "by hand"])
@pytest.mark.parametrize("when", ["at the start", "after a run", "inside a span"])
def test_the_applications_settings_outrank_the_automatic_processors(app, way, when):
    def set_up():
        keywords = {"token_budget": 150, "on_verdict": app.listener}
        if way == "install":
            install(app.provider, **keywords)
        else:
            app.provider.add_span_processor(StabilityProcessor(**keywords))

    Instrumentor().instrument(tracer_provider=app.provider, token_budget=10**6)
    if when == "after a run":
        assert app.run() == HEALTHY
    if when == "inside a span":
        assert app.run(first=set_up) == OVER_BUDGET
    else:
        set_up()
        assert app.run() == OVER_BUDGET
    assert app.user_input[-1] == "budget_exhaustion"


def test_with_no_provider_yet_it_says_when_to_call_it(caplog):
    assert install(trace.ProxyTracerProvider()).verdict().turns == 0
    assert "after tracing is set up" in caplog.text


def test_a_global_provider_that_is_set_later_gets_the_processor():
    program = f"""
import steadyspan
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import get_tracer, set_tracer_provider
assert steadyspan.install() is steadyspan.install(token_budget=50)
set_tracer_provider(TracerProvider())
(span := get_tracer("app").start_span("chat", attributes={CHAT})).end()
print(span.attributes["steadyspan.pattern"])"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "budget_exhaustion\n"


def test_the_fault_of_a_listener_that_was_added_later_is_counted(app):
    processor = install(app.provider, token_budget=50)
    install(app.provider, on_verdict=lambda *_: 1 / 0)
    assert (app.run(), processor.errors) == (OVER_BUDGET, 1)


def test_with_a_provider_that_runs_no_processors_it_names_it_and_the_way_round(caplog):
    class VendorProvider(trace.TracerProvider):
        def get_tracer(self, *_, **__):
            return trace.NoOpTracer()

    install(VendorProvider())
    assert "VendorProvider" in caplog.text
    assert "steadyspan serve" in caplog.text


def wrapped(processor, *hooks):
    wrapper = SpanProcessor()
    vars(wrapper).update({hook: getattr(processor, hook) for hook in hooks})
    return wrapper


def test_a_processor_whose_wrapper_withholds_the_ending_hook_still_annotates(app, caplog):
    app.provider.add_span_processor(wrapped(StabilityProcessor(), "on_start", "on_end"))
    assert (app.run(), app.run(), caplog.text) == (HEALTHY, HEALTHY, "")


def test_a_processor_in_a_group_counts_each_span_once(app):
    (group := SynchronousMultiSpanProcessor()).add_span_processor(StabilityProcessor())
    app.provider.add_span_processor(group)
    assert (app.run(), app.run()) == (HEALTHY, HEALTHY)


def test_a_processor_that_sees_only_ended_spans_says_so_once(app, caplog):
    app.provider.add_span_processor(wrapped(StabilityProcessor(), "on_end"))
    assert app.run() == (None, None)
    assert caplog.text.count("Call steadyspan.install()") == 1
