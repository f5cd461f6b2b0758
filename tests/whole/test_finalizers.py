"""The garbage collector can end a span on any thread, in the middle of anything."""

import threading

from gateway.runs import Meters
from sdk.test_processor import AGENT, App, chat
from steadyspan import StabilityProcessor
from steadyspan.metrics import runs


def test_a_span_that_ends_while_metrics_are_collected_hangs_no_thread(monkeypatch):
    meters = Meters()
    app, tier = App(StabilityProcessor(meter_provider=meters.provider)), runs.tier
    with app.span(AGENT | {"gen_ai.conversation.id": "talk"}):
        app.step(chat())
    abandoned = app.tracer.start_span("stream", attributes=chat())
    worker = threading.Thread(target=app.step, args=[chat()], daemon=True)
    reader = threading.Thread(target=meters.totals, daemon=True)

    def with_a_finalizer(usage):
        monkeypatch.undo()
        worker.start()
        worker.join(0.3)  # Until it has finished, or waits for this thread.
        abandoned.end()
        return tier(usage)

    monkeypatch.setattr(runs, "tier", with_a_finalizer)
    reader.start()
    reader.join(5)
    assert not reader.is_alive()
    worker.join()
    assert meters.totals() == (3, 300)
