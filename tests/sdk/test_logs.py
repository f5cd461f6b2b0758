"""The log record processor that `install` adds."""

import gc
import subprocess
import sys
import weakref

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import steadyspan
from steadyspan.sdk.logs import LoggerProvider, LogRecordProcessor

DETAILS = "gen_ai.client.inference.operation.details"
CALL = {"id": "1", "function": {"name": "fetch", "arguments": '{"page": "hunter2"}'}}
ERROR = "Error: permission denied for hunter2"


class Kept(LogRecordProcessor):
    def __init__(self, is_enabled=True):
        self.records, self.is_enabled = [], is_enabled

    def enabled(self, **_):
        return self.is_enabled

    def on_emit(self, log_record):
        self.records.append((log_record.log_record.body, dict(log_record.log_record.attributes)))

    def shutdown(self, *_, **__):
        pass

    def force_flush(self, *_):
        return True


class App:
    def __init__(self, *processors):
        provider, self.logs = TracerProvider(shutdown_on_exit=False), LoggerProvider(shutdown_on_exit=False)
        self.spans = InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(self.spans))
        for processor in processors:
            self.logs.add_log_record_processor(processor)
        for _ in range(2):
            self.processor = steadyspan.install(provider, logger_provider=self.logs)
        self.tracer, self.emit = provider.get_tracer("app"), self.logs.get_logger("app").emit

    def chat(self):
        return self.tracer.start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"})

    def run(self, log):
        """The attributes of the root."""
        history = [{"role": "user", "content": "Get the page."}]
        with self.tracer.start_as_current_span("job"):
            for _ in range(10):
                reply = {"role": "assistant", "tool_calls": [CALL]}
                with self.chat():
                    log(self.emit, history, reply)
                history += [reply, {"role": "tool", "id": "1", "content": ERROR}]
        return self.spans.get_finished_spans()[-1].attributes


def details(emit, history, reply):
    emit(event_name=DETAILS, attributes={"gen_ai.input.messages": history, "gen_ai.output.messages": [reply]})


def one_by_one(emit, history, reply):
    for message in history:
        emit(event_name=f"gen_ai.{message['role']}.message", body=message)
    emit(event_name="gen_ai.choice", body={"message": reply})


@pytest.mark.parametrize("log", [details, one_by_one])
def test_content_is_judged_and_stays_in_its_records(log):
    assert App().run(log)["steadyspan.pattern"] == "retry_storm"
    app, without = App(kept := Kept()), LoggerProvider(shutdown_on_exit=False)
    root = app.run(log)
    assert (root["steadyspan.error.cause"], root["steadyspan.suspect.tool"]) == ("permission", "fetch")
    assert not any("hunter2" in span.to_json() for span in app.spans.get_finished_spans())

    without.add_log_record_processor(alone := Kept())
    app.emit = without.get_logger("app").emit
    assert app.run(log)["steadyspan.pattern"] == "healthy"
    assert kept.records == alone.records


def test_it_does_not_overrule_a_processor_that_wants_no_records():
    app = App(kept := Kept(is_enabled=False))
    app.run(details)
    assert bool(kept.records) != hasattr(LogRecordProcessor, "enabled")


def test_odd_records_and_its_own_faults_do_not_reach_the_application(monkeypatch):
    app = App(kept := Kept())
    details(app.emit, [], {})  # In no span.
    with app.chat():
        for body in 7, "{", {"message": 7}, {"tool_calls": 7}, {"content": [7]}:
            app.emit(event_name="gen_ai.choice", body=body)
        details(app.emit, 7, 7)
    assert app.processor.errors == 0
    assert "steadyspan.turn" in app.spans.get_finished_spans()[-1].attributes

    monkeypatch.setattr("steadyspan.sdk.logs.add_newest", lambda *_: 1 / 0)
    app.logs.add_log_record_processor(after := Kept())
    with app.chat():
        details(app.emit, [], {})
    assert (app.processor.errors, len(kept.records), len(after.records)) == (1, 8, 1)


def test_text_is_held_no_longer_than_its_span():
    class Body(dict):
        pass

    app, body = App(), Body(content="hunter2")
    with app.tracer.start_as_current_span("never ended", end_on_exit=False):
        app.emit(event_name="gen_ai.user.message", body=body)
        held = weakref.ref(body)
        del body
        assert held()
    gc.collect()
    assert not held()


@pytest.mark.parametrize("order", ["steadyspan.install(); set_up()", "set_up(); steadyspan.install()"])
def test_the_global_provider_is_found_whenever_it_is_set(order):
    program = f"""
import steadyspan
from opentelemetry import _logs, trace
from opentelemetry.sdk import _logs as sdk_logs, trace as sdk_trace
trace.set_tracer_provider(sdk_trace.TracerProvider())
set_up = lambda: _logs.set_logger_provider(sdk_logs.LoggerProvider())
{order}
with trace.get_tracer("app").start_as_current_span("chat") as span:
    span.set_attribute("gen_ai.operation.name", "chat")
    _logs.get_logger("app").emit(event_name="gen_ai.user.message", body={{"content": "Get the page."}})
assert "content" in span.attributes["steadyspan.signals"]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_long_span_that_gets_every_calls_record_holds_only_the_last_histories():
    class Body(dict):
        pass

    app, held = App(), []
    with app.tracer.start_as_current_span("job"):
        for name in [DETAILS, "tool_result"] * 50:
            app.emit(event_name=name, body=(body := Body()))
            held.append(weakref.ref(body))
        del body
        gc.collect()
        assert sum(body() is not None for body in held) == 2


def test_install_does_not_set_a_logger_provider_before_the_application_can():
    program = """
import os, steadyspan
from opentelemetry import _logs
from opentelemetry.sdk import _logs as sdk_logs, trace as sdk_trace
os.environ["OTEL_PYTHON_LOGGER_PROVIDER"] = "sdk_logger_provider"
steadyspan.install(sdk_trace.TracerProvider())
_logs.set_logger_provider(own := sdk_logs.LoggerProvider())
assert _logs.get_logger_provider() is own
"""
    subprocess.run([sys.executable, "-c", program], check=True)
