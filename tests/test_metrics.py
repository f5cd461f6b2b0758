import multiprocessing
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
import yaml
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from steadyspan.metrics.prices import Prices
from steadyspan.metrics.runs import MAX_NAME_LENGTH, MAX_NAMES, MAX_SERIES, OTHER, RunMetrics
from steadyspan.runs.calls import Calls
from steadyspan.runs.report import RunReport, Usage
from steadyspan.settings import Settings
from steadyspan.verdict import Suspect, Verdict

try:
    from opentelemetry.sdk.logs import LoggerProvider, export
except ImportError:  # Before SDK 1.46.
    from opentelemetry.sdk._logs import LoggerProvider, export

STORM = Verdict(
    state="unstable",
    pattern="retry_storm",
    input_tokens=9000,
    output_tokens=1000,
    wasted_tokens=2500,
    evidence="run_sql failed 9 times.",
    suggestion="Add backoff.",
    suspect=Suspect(agent="analyst", tool="run_sql", turn=2, error_type="environment.tool_failure"),
)
RUN = RunReport(
    trace_id=7,
    root_id=9,
    service="shop",
    agent="router",
    start_ns=1,
    end_ns=2,
    failed=True,
    verdict=STORM,
    usage={(None, "gpt-4o", 0): Usage(9, 8000, 900), (None, "unheard-of", 0): Usage(1, 1000, 100)},
    agents={("router", "stable", "healthy"): 1, ("analyst", "unstable", "retry_storm"): 2},
    calls=Calls({("run_sql", None): 10, ("run_sql", "unavailable"): 9}),
)


def run(**changes):
    return msgspec.structs.replace(RUN, **changes)


class Meters:
    def __init__(self):
        self.reader = InMemoryMetricReader()
        self.provider = MeterProvider([self.reader], shutdown_on_exit=False)
        self.runs = RunMetrics(Settings(), self.provider)
        self.record = self.runs.record

    def metrics(self):
        data = self.reader.get_metrics_data()
        return [m for scope in data.resource_metrics[0].scope_metrics for m in scope.metrics] if data else []

    def points(self, name):
        return [
            point for m in self.metrics() if m.name == f"steadyspan.{name}" for point in m.data.data_points
        ]

    def total(self, name):
        return sum(point.value for point in self.points(name))


@pytest.fixture
def meters():
    return Meters()


def test_what_is_exported_is_what_the_registry_declares(meters):
    registry = yaml.safe_load((Path(__file__).parents[1] / "semconv/registry/metrics.yaml").read_text())
    groups = {group["id"]: group for group in registry["attribute_groups"]}

    def keys(entry):
        return {
            key
            for a in entry["attributes"]
            for key in ([a["ref"]] if "ref" in a else keys(groups[a["ref_group"]]))
        }

    meters.record(RUN)
    meters.runs.watch_memory(lambda: 1)
    assert {
        m.name: (m.unit, m.description, set(m.data.data_points[0].attributes)) for m in meters.metrics()
    } == {m["name"]: (m["unit"], m["brief"], keys(m)) for m in registry["metrics"]}


def test_a_run_is_counted_under_its_suspect(meters):
    meters.record(RUN)
    [point] = meters.points("runs")
    assert {key: value for key, value in point.attributes.items() if key != "steadyspan.instance"} == {
        "steadyspan.service": "shop",
        "gen_ai.agent.name": "analyst",
        "steadyspan.suspect.tool": "run_sql",
        "steadyspan.suspect.error_type": "environment.tool_failure",
        "steadyspan.state": "unstable",
        "steadyspan.pattern": "retry_storm",
        "steadyspan.failed": True,
    }
    names = ["runs", "agents", "tokens.input", "tokens.output", "tokens.wasted", "tokens.unpriced"]
    assert [meters.total(name) for name in names] == [1, 3, 9000, 1000, 2500, 1100]


def test_a_model_without_a_price_gives_no_cost_series(meters):
    meters.record(run(usage={(None, "unheard-of", 0): Usage(1, 1000, 100)}))
    assert meters.points("cost.spent") == meters.points("cost.wasted") == []


def test_costs_equal_the_sum_of_the_runs_own_across_tiers_and_exports(meters):
    rng, costs = random.Random(1), []
    for index in range(400):
        calls = rng.randint(1, 40)
        tokens = calls * rng.choice([900, 150_000, 200_000, 250_000, 400_000])
        usage = Usage(calls, tokens, calls * 50, rng.randrange(tokens // 2), rng.randrange(tokens // 2))
        verdict = Verdict(input_tokens=tokens, output_tokens=calls * 50, wasted_tokens=rng.randrange(tokens))
        report = run(verdict=verdict, usage={(None, rng.choice(["claude-sonnet-4-5", "gpt-5.4"]), 0): usage})
        meters.record(report)
        costs.append(Prices(Settings()).of_run(report))
        if index % 150 == 0:
            meters.metrics()
    totals = [meters.total("cost.spent"), meters.total("cost.wasted")]
    assert totals == pytest.approx([sum(column) for column in zip(*costs, strict=True)])


def test_endless_names_are_capped_and_still_counted(meters):
    rng = random.Random(2)
    for index in range(12_000):
        verdict = msgspec.structs.replace(STORM, suspect=Suspect(f"a{index}", f"t{rng.randrange(50)}"))
        meters.record(
            run(service=f"s{rng.randrange(50)}", verdict=verdict, usage={(None, f"m{index}", 0): Usage(1, 5)})
        )
    points = meters.points("runs")
    assert len(points) == MAX_SERIES + 1
    assert len({point.attributes["gen_ai.agent.name"] for point in points} - {OTHER}) == MAX_NAMES
    assert {point.attributes["steadyspan.pattern"] for point in points} == {"retry_storm"}
    assert sum(point.value for point in points) == 12_000
    assert meters.total("tokens.unpriced") == 60_000


def test_a_long_or_broken_name_can_be_exported(meters):
    meters.record(run(service="\ud800" + "x" * 10_000))
    assert meters.points("runs")[0].attributes["steadyspan.service"] == "?" + "x" * (MAX_NAME_LENGTH - 1)
    assert encode_metrics(meters.reader.get_metrics_data()).SerializeToString()


def test_two_processors_on_one_provider_both_count(meters):
    meters.record(RUN)
    RunMetrics(Settings(), meters.provider).record(RUN)
    assert len({point.attributes["steadyspan.instance"] for point in meters.points("runs")}) == 2


def test_threads_and_exports_lose_nothing(meters):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: meters.record(RUN) if index % 200 else meters.metrics(), range(4000)))
    assert meters.total("runs") == 3980
    assert meters.total("cost.spent") == pytest.approx(3980 * Prices(Settings()).of_run(RUN)[0])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_worker_starts_its_own_series(meters):
    meters.record(RUN)
    meters.record(RUN)
    [parent] = meters.points("runs")

    def work():
        meters.record(RUN)
        [child] = meters.points("runs")
        assert child.value == 1
        assert child.attributes["steadyspan.instance"] != parent.attributes["steadyspan.instance"]

    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join()
    assert worker.exitcode == 0


def test_a_report_that_replaces_one_not_yet_exported_takes_its_place(meters):
    meters.record(first := run(verdict=Verdict(input_tokens=4000), wait_seconds=0))
    meters.record(RUN, [first])
    assert [(point.attributes["steadyspan.state"], point.value) for point in meters.points("runs")] == [
        ("unstable", 1)
    ]
    assert meters.total("tokens.input") == 9000


def test_a_report_that_replaces_an_exported_one_adds_only_what_is_new(meters):
    usage = {(None, "gpt-4o", 0): Usage(4, 4000, 400)}
    meters.record(first := run(verdict=Verdict(input_tokens=4000, output_tokens=400), usage=usage))
    meters.metrics()
    meters.record(RUN, [first])
    names = ["runs", "agents", "tokens.input", "tokens.output", "tokens.wasted", "tokens.unpriced"]
    assert [meters.total(name) for name in names] == [1, 3, 9000, 1000, 2500, 1100]
    assert meters.total("cost.spent") == pytest.approx(Prices(Settings()).of_run(RUN)[0])


def test_a_call_whose_tool_or_cause_changes_in_a_later_report_is_not_counted_again(meters):
    meters.record(first := run(calls=Calls({("sql", None): 4, ("sql", "other"): 3})))
    meters.record(RUN, [first])
    assert (meters.total("calls"), meters.total("calls.failed")) == (10, 9)


def test_recording_loads_no_prices_and_a_provider_may_come_later():
    script = """
import sys
from steadyspan.verdict import Verdict
from steadyspan.runs.report import RunReport, Usage
from steadyspan.metrics.runs import RunMetrics
from steadyspan.settings import Settings
run_metrics = RunMetrics(Settings())
run_metrics.record(RunReport(trace_id=1, root_id=None, service=None, agent=None, start_ns=0, end_ns=0,
                             failed=False, verdict=Verdict(), agents={},
                             usage={(None, "gpt-4o", 0): Usage(1, 5, 5)}))
assert not {"genai_prices", "yaml"} & sys.modules.keys()

from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider, export
reader = export.InMemoryMetricReader()
metrics.set_meter_provider(MeterProvider([reader]))
assert "steadyspan.cost.spent" in reader.get_metrics_data().to_json()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("enabled", [True, False])
def test_evaluation_events_are_optional_and_belong_to_the_root(enabled):
    exporter, provider = export.InMemoryLogRecordExporter(), LoggerProvider(shutdown_on_exit=False)
    provider.add_log_record_processor(export.SimpleLogRecordProcessor(exporter))
    RunMetrics(Settings(evaluation_events=enabled), logger_provider=provider).record(RUN)
    events = [log.log_record for log in exporter.get_finished_logs()]
    assert len(events) == enabled
    for event in events:
        assert (event.event_name, event.trace_id, event.span_id) == ("gen_ai.evaluation.result", 7, 9)
        assert event.attributes["gen_ai.evaluation.score.label"] == "unstable"
        assert event.attributes["gen_ai.evaluation.explanation"] == STORM.evidence
        assert event.attributes["steadyspan.pattern"] == "retry_storm"
