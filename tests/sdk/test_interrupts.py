"""An application's timeout reaches it from inside the processor, and a listener's fault does not."""

import asyncio
import cProfile
import ctypes
import json
import queue
import signal
import sys
import threading
from functools import partial
from importlib.metadata import version

import pytest
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from steadyspan import StabilityProcessor

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}


class SoftLimit(Exception):
    def __init__(self):
        super().__init__("the task took too long")


class App:
    """Its every model span is over budget, so the listener runs as the span ends."""

    def __init__(self, listener=None):
        self.processor = StabilityProcessor(token_budget=1, on_verdict=listener and (lambda *_: listener()))
        self.provider, self.exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        self.provider.add_span_processor(self.processor)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = self.provider.get_tracer("app")

    def chat(self):
        self.tracer.start_span("chat", attributes=CHAT).end()

    @property
    def exported(self):
        return len(self.exporter.get_finished_spans())


@pytest.fixture
def alarm():
    """Sets a handler, and returns a function that sends its signal."""
    before = signal.getsignal(signal.SIGUSR1)

    def set_handler(handler):
        signal.signal(signal.SIGUSR1, handler)
        return lambda *_: signal.raise_signal(signal.SIGUSR1)

    yield set_handler
    signal.signal(signal.SIGUSR1, before)


def time_out(*_, kind=TimeoutError):
    raise kind("too slow")


def deletes_its_arguments(number, frame):
    del number, frame
    time_out()


def removes_itself(number, frame):
    signal.signal(number, signal.SIG_IGN)
    time_out()


def names_its_signal(number, frame):
    number = signal.Signals(number)
    signal.signal(number, signal.SIG_IGN)
    time_out()


def rebinds_both(number, frame, note=None):
    number, frame = signal.Signals(number).name, frame.f_back
    time_out()


class Timer:
    def __call__(self, number, frame):
        del number, frame
        time_out()


@pytest.mark.parametrize("kind", [SystemExit, TimeoutError, AssertionError, RuntimeError, ValueError])
def test_a_timeout_of_any_type_arrives_once_and_the_span_is_exported(alarm, kind, caplog):
    app = App(alarm(partial(time_out, kind=kind)))
    with pytest.raises(kind, match="too slow"):
        app.chat()
    app.tracer.start_span("later").end()
    assert (app.exported, app.processor.errors, caplog.text, sys.getprofile()) == (2, 0, "", None)


@pytest.mark.parametrize(
    "handler",
    [
        deletes_its_arguments,
        removes_itself,
        names_its_signal,
        partial(rebinds_both, note=1),
        Timer(),
        Timer().__call__,
    ],
)
def test_any_shape_of_handler_is_known(alarm, handler):
    with pytest.raises(TimeoutError):
        App(alarm(handler)).chat()


@pytest.mark.skipif(sys.gettrace() is not None, reason="a tracer has the other hook")
def test_a_timeout_leaves_the_applications_profiler_on(alarm):
    app = App(alarm(time_out))
    with cProfile.Profile():
        before = sys.getprofile()
        with pytest.raises(TimeoutError):
            app.chat()
        assert (sys.getprofile(), sys.gettrace(), app.exported) == (before, None, 1)


def test_a_timeout_as_a_span_starts_does_not_wait_for_its_end(alarm, monkeypatch):
    app = App()
    monkeypatch.setattr("steadyspan.sdk.hooks.ref", alarm(time_out))
    with pytest.raises(TimeoutError):
        app.tracer.start_span("chat")


@pytest.mark.parametrize("hook", ["on_start", "_on_ending", "on_end"])
def test_a_timeout_as_a_hook_is_entered_arrives(alarm, hook):
    app, send = App(), alarm(time_out)
    app.chat()
    code = getattr(app.processor, hook).__code__

    def on_entry(frame, *_):
        if frame.f_code is code:
            send()

    before = sys.gettrace()
    sys.settrace(on_entry)
    with pytest.raises(TimeoutError):
        app.chat()
    sys.settrace(before)


@pytest.mark.skipif(version("opentelemetry-sdk") < "1.46", reason="the SDK does not catch it")
def test_the_sdk_still_logs_another_processors_fault(caplog):
    app, other = App(), SpanProcessor()
    other.on_end = time_out
    app.provider.add_span_processor(other)
    app.chat()
    assert [(record.funcName, record.exc_info[0]) for record in caplog.records] == [("on_end", TimeoutError)]


def test_a_timeout_while_a_span_is_read_arrives(alarm, monkeypatch):
    app = App()
    monkeypatch.setattr("steadyspan.dialects.reader.Reader.read", alarm(time_out))
    with pytest.raises(TimeoutError):
        app.chat()
    assert app.exported == 1


@pytest.mark.parametrize("owner", ["provider", "processor"])
def test_a_timeout_during_a_flush_arrives(alarm, monkeypatch, owner):
    app = App()
    monkeypatch.setattr("steadyspan.runs.engine.Engine.expire", alarm(time_out))
    with pytest.raises(TimeoutError):
        getattr(app, owner).force_flush()


@pytest.mark.parametrize("kind", [SoftLimit, TimeoutError, RuntimeError])
def test_an_exception_injected_into_the_thread_arrives(kind, monkeypatch):
    def inject(*_):
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(threading.get_ident()), ctypes.py_object(kind)
        )
        for _ in range(1000):
            pass

    app = App()
    monkeypatch.setattr("steadyspan.dialects.reader.Reader.read", inject)
    with pytest.raises(kind):
        app.chat()
    assert (app.exported, app.processor.errors) == (1, 0)


def raises_bare():
    raise SoftLimit


def reads_a_future(settle):
    loop = asyncio.new_event_loop()
    settle(future := loop.create_future())
    loop.close()
    future.result()


def asserts():
    exec("assert False")


@pytest.mark.parametrize(
    "listener",
    [
        time_out,
        raises_bare,
        asserts,
        partial(reads_a_future, lambda future: future.set_exception(TimeoutError())),
        partial(reads_a_future, lambda future: future.cancel()),
        lambda: next(iter(())),
        lambda: queue.SimpleQueue().get_nowait(),
        lambda: json.loads("[1,"),
        lambda: b"\xff".decode(),
        lambda: {}["key"],
    ],
)
def test_a_listeners_own_exception_never_arrives(alarm, listener):
    alarm(time_out)
    app = App(listener)
    app.chat()
    assert (app.exported, app.processor.errors) == (1, 1)


def test_none_of_our_code_runs_as_an_unended_span_is_freed():
    """Python would drop a timeout that struck there."""
    app, called = App(), []
    span = app.tracer.start_span("never ended")
    sys.setprofile(lambda frame, event, _: called.append(frame.f_globals["__name__"]))
    del span
    sys.setprofile(None)
    assert called
    assert not [name for name in called if name.startswith("steadyspan")]
