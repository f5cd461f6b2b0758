"""What the gateway sends of its own."""

import asyncio
from pathlib import Path

import pytest
import yaml

from gateway.otlp import request_of
from gateway.runs import Script
from steadyspan.gateway import telemetry as module
from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.protocol import LOGS, METRICS, TRACES, ExportError, Reason
from steadyspan.gateway.relay import Relay
from steadyspan.settings import Settings


class Backend:
    def __init__(self):
        self.reason, self.got = None, {LOGS: [], METRICS: []}

    async def send(self, signal, request):
        if self.reason:
            raise ExportError(self.reason, "as told")
        self.got[signal].append(signal.request.FromString(request))
        return signal.response()

    def events(self):
        scopes = [scope for sent in self.got[LOGS] for one in sent.resource_logs for scope in one.scope_logs]
        return [record.event_name for scope in scopes for record in scope.log_records]

    def metrics(self):
        scopes = self.got[METRICS][-1].resource_metrics[0].scope_metrics
        return {
            one.name: one for scope in scopes if scope.scope.name.endswith("gateway") for one in scope.metrics
        }


@pytest.fixture
def parts(request, monkeypatch):
    for name in getattr(request, "param", ()):
        monkeypatch.setenv(name, "none")
    backend, settings = Backend(), Settings(evaluation_events=True)
    telemetry = module.Telemetry(settings, backend)
    annotator = Annotator(settings, telemetry.runs.record, telemetry.log_expiry, 1 << 20)
    relay = Relay(annotator, backend, 1 << 20, None)
    telemetry.watch(relay, annotator)

    def expire(*trace_ids):
        for trace_id in trace_ids:
            with relay.admit(TRACES, ()):
                annotator.annotate(request_of(Script(trace_id).work(1).spans))
        annotator.expire(100, idle_seconds=0)
        asyncio.run(telemetry.send_records())
        asyncio.run(telemetry.send_metrics())

    yield backend, expire
    telemetry.close()


def test_its_metrics_are_those_of_the_registry(parts):
    backend, expire = parts
    expire(1)
    registry = yaml.safe_load((Path(__file__).parents[2] / "semconv/registry/gateway.yaml").read_text())
    found = {}
    for name, metric in backend.metrics().items():
        kind, points = ("counter", metric.sum) if metric.HasField("sum") else ("gauge", metric.gauge)
        found[name] = (kind, metric.unit, {pair.key for pair in points.data_points[0].attributes})
    assert found == {
        metric["name"]: (
            metric["instrument"],
            metric["unit"],
            {key["ref"] for key in metric.get("attributes", [])},
        )
        for metric in registry["metrics"]
    }


def test_records_wait_out_an_outage(parts):
    backend, expire = parts
    backend.reason = Reason.UNAVAILABLE
    expire(1)
    expire(2, 3)
    backend.reason = None
    expire()
    assert sorted(backend.events()) == ["gen_ai.evaluation.result"] * 3 + ["steadyspan.run.expired"] * 3


@pytest.mark.parametrize("reason", [Reason.UNAVAILABLE, Reason.UNIMPLEMENTED])
def test_records_that_cannot_wait_are_counted(parts, monkeypatch, reason):
    monkeypatch.setattr(module, "MAX_WAITING_RECORDS", 3)
    backend, expire = parts
    backend.reason = reason
    for trace_id in range(1, 11):
        expire(trace_id)
    backend.reason = None
    expire()
    dropped = backend.metrics()["steadyspan.gateway.records.dropped"].sum.data_points[0].as_int
    assert (dropped + len(backend.events()), dropped > 10) == (20, True)


@pytest.mark.parametrize("parts", [("OTEL_LOGS_EXPORTER", "OTEL_METRICS_EXPORTER")], indirect=True)
def test_the_standard_variables_turn_them_off(parts):
    backend, expire = parts
    expire(1)
    assert backend.got == {LOGS: [], METRICS: []}
