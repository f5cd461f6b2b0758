"""Counts of runs, calls, tokens and dollars as OpenTelemetry metrics. See semconv/registry/metrics.yaml.

A run only adds to a few numbers here. Building attributes and pricing wait for the metric reader's thread.
"""

import itertools
import math
import os
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from msgspec.structs import replace
from opentelemetry import metrics, trace

from steadyspan.locks import SafeLock
from steadyspan.metrics.prices import Prices, tier, wasted_share
from steadyspan.runs.calls import OTHER
from steadyspan.runs.report import Model, RunReport, Usage
from steadyspan.runs.totals import difference
from steadyspan.settings import Settings

if TYPE_CHECKING:
    from opentelemetry.logs import Logger, LoggerProvider

MAX_NAMES = 200  # Values of one label that come from spans.
MAX_SERIES = 1000  # With the series that have lost their names, this stays under the SDK's limit of 2,000.
MAX_NAME_LENGTH = 128
_MAX_UNPRICED = 10_000
_WAITING_SHARE = 24  # Reports that wait may take this part of `max_memory_mib`, beside it.

# Name: unit and description, in the order of a series' totals.
_RUN_METRICS = {
    "steadyspan.runs": ("{run}", "Runs that ended or expired."),
    "steadyspan.tokens.input": ("{token}", "Input tokens of runs, cached ones included."),
    "steadyspan.tokens.output": ("{token}", "Output tokens of runs."),
    "steadyspan.tokens.wasted": ("{token}", "Tokens spent from the onset of trouble to recovery or the end."),
    "steadyspan.tokens.unpriced": ("{token}", "Tokens of models without a price, which the costs leave out."),
    "steadyspan.cost.spent": ("{USD}", "Dollars that runs cost."),
    "steadyspan.cost.wasted": ("{USD}", "Dollars that wasted tokens cost."),
}
_RUNS, _INPUT, _OUTPUT, _WASTED, _UNPRICED, _COST, _WASTED_COST = range(len(_RUN_METRICS))
_AGENT_METRICS = {"steadyspan.agents": ("{agent}", "Agent invocations within runs.")}
_CALL_METRICS = {
    "steadyspan.calls": ("{call}", "Tool calls within runs, failed ones included."),
    "steadyspan.calls.failed": ("{call}", "Tool calls that failed."),
}

_Labels: TypeAlias = tuple[str | bool | None, ...]
_serial = itertools.count(1)
_alive: "weakref.WeakSet[RunMetrics]" = weakref.WeakSet()


class _Series:
    """Totals by label values. The first labels hold names from spans, of which there may be any number."""

    def __init__(self, zeros: list[float], names: tuple[str, ...], closed: tuple[str, ...]) -> None:
        self.keys = names + closed
        self.totals: dict[_Labels, list[float]] = {}
        self._zeros = zeros
        self._seen: list[set[str]] = [set() for _ in names]

    def at(self, labels: _Labels) -> list[float]:
        """The totals to add to. Past a cap the names give way, but never the verdict or the count."""
        if totals := self.totals.get(labels):
            return totals
        closed = labels[len(self._seen) :]
        labels = (*map(_admit, labels, self._seen), *closed)
        if len(self.totals) >= MAX_SERIES and labels not in self.totals:
            labels = (OTHER,) * len(self._seen) + closed
        return self.totals.setdefault(labels, self._zeros.copy())


def _admit(name: str | bool | None, seen: set[str]) -> str | None:
    if not name:
        return None
    # One lone surrogate would make the exporter drop the application's whole batch of metrics.
    name = str(name)[:MAX_NAME_LENGTH].encode(errors="replace").decode()
    if len(seen) < MAX_NAMES:
        seen.add(name)
    return name if name in seen else OTHER


class RunMetrics:
    """Thread-safe. A provider of None is the global one, which may be set later, or never."""

    def __init__(
        self,
        settings: Settings,
        meter_provider: metrics.MeterProvider | None = None,
        logger_provider: "LoggerProvider | None" = None,
    ) -> None:
        self._prices = Prices(settings)
        self._events = _event_logger(logger_provider) if settings.evaluation_events else None
        self._max_waiting_bytes = (settings.max_memory_mib << 20) // _WAITING_SHARE
        self._reset()
        _alive.add(self)
        # A meter ignores the callbacks of a second instrument of the same name, so each user has its own.
        serial = next(_serial)
        scope = "steadyspan" if serial == 1 else f"steadyspan.{serial}"
        meter = self._meter = metrics.get_meter(scope, meter_provider=meter_provider)
        for observe, declared in (
            (self._observe_runs, _RUN_METRICS),
            (self._observe_agents, _AGENT_METRICS),
            (self._observe_calls, _CALL_METRICS),
        ):
            for column, (name, (unit, description)) in enumerate(declared.items()):
                meter.create_observable_counter(name, [partial(observe, column)], unit, description)

    def _reset(self) -> None:
        # New counts get a new name. So replicas and forked workers never share a series, and none ever falls.
        self._instance = os.urandom(6).hex()
        self.lock = SafeLock()  # Guards all below. A finalizer may end a span while it is held.
        who = ("steadyspan.service", "gen_ai.agent.name")
        what = ("steadyspan.state", "steadyspan.pattern")
        self._runs = _Series(
            [0, 0, 0, 0, 0, 0.0, 0.0],
            (*who, "steadyspan.suspect.tool"),
            (*what, "steadyspan.suspect.error_type", "steadyspan.failed"),
        )
        self._agents = _Series([0], who, what)
        self._calls = _Series([0, 0], ("steadyspan.service", "gen_ai.tool.name"), ("steadyspan.error.cause",))
        # By series, model and tier: the series' totals, and the usage spent and wasted since the last export.
        self._unpriced: dict[tuple[int, Model, int], tuple[list[float], Usage, Usage]] = {}
        # Reports that a later one may yet replace, by their id: each with those of its run that have been
        # added to the totals, and the time until which it waits.
        self._waiting: OrderedDict[int, tuple[RunReport, list[RunReport], float]] = OrderedDict()
        self._waiting_bytes = 0

    def watch_memory(self, size: Callable[[], int]) -> None:
        def observe(_: metrics.CallbackOptions) -> list[metrics.Observation]:
            return [metrics.Observation(size(), {"steadyspan.instance": self._instance})]

        self._meter.create_observable_gauge("steadyspan.memory", [observe], "By", "Memory held for runs.")

    def record(self, report: RunReport, replaced: Iterable[RunReport] = ()) -> None:
        self.count(report, replaced)
        self.emit(report)

    def count(self, report: RunReport, replaced: Iterable[RunReport] = ()) -> None:
        """Count a run once, however many reports it has. This one takes the place of those `replaced`.

        Counters cannot fall. So once a run has been exported, later reports add only their further tokens.
        """
        with self.lock:
            added: list[RunReport] = []
            for earlier in replaced:
                added += self._stop_waiting(id(earlier))[1] if id(earlier) in self._waiting else [earlier]
            if report.wait_seconds is None:
                self._add(report, added)
                return
            self._waiting[id(report)] = report, added, time.monotonic() + report.wait_seconds
            self._waiting_bytes += _size(self._waiting[id(report)])
            while self._waiting_bytes > self._max_waiting_bytes:
                self._add(*self._stop_waiting(next(iter(self._waiting))))

    def withdraw(self, report: RunReport) -> None:
        """Leave out a report that has turned out to be of no run, if it is still waiting."""
        with self.lock:
            if id(report) in self._waiting:
                self._stop_waiting(id(report))

    def emit(self, report: RunReport) -> None:
        """Send a run's evaluation event, if those are on."""
        if self._events:
            _emit_evaluation(self._events, report)

    def flush(self, now: float = math.inf) -> None:
        """Add the reports that have waited until `now` to the totals."""
        with self.lock:
            for key in [key for key, (_, _, until) in self._waiting.items() if until <= now]:
                self._add(*self._stop_waiting(key))

    def _stop_waiting(self, key: int) -> tuple[RunReport, list[RunReport]]:
        self._waiting_bytes -= _size(waiting := self._waiting.pop(key))
        return waiting[:2]

    def _add(self, report: RunReport, added: list[RunReport]) -> None:
        verdict, service = report.verdict, report.service
        if suspect := verdict.suspect:
            agent, tool, error_type = suspect.agent or report.agent, suspect.tool, suspect.error_type
        else:
            agent, tool, error_type = report.agent, None, None
        totals = self._runs.at(
            (service, agent, tool, verdict.state, verdict.pattern, error_type, report.failed)
        )
        totals[_RUNS] += not added
        report = difference(report, added) if added else report
        totals[_INPUT] += report.verdict.input_tokens
        totals[_OUTPUT] += report.verdict.output_tokens
        totals[_WASTED] += report.verdict.wasted_tokens
        for labels, invocations in report.agents.items():
            self._agents.at((service, *labels))[0] += invocations
        for (tool, cause), calls in report.calls.counts.items():
            self._calls.at((service, tool, cause))[cause is not None] += calls
        for model, usage in report.usage.items():
            key = (id(totals), model or (None, None, 0), tier(usage))
            if (waiting := self._unpriced.get(key)) is None:
                if len(self._unpriced) >= _MAX_UNPRICED:
                    totals[_UNPRICED] += usage.input_tokens + usage.output_tokens
                    continue
                waiting = self._unpriced[key] = (totals, Usage(), Usage())
            usage = usage if usage.calls else replace(usage, calls=1)  # From an agent span, so one request.
            waiting[1].add(usage)
            if report.verdict.wasted_tokens:
                waiting[2].add(usage, wasted_share(report))

    def _price(self) -> None:
        with self.lock:
            waiting, self._unpriced = self._unpriced, {}
        for (_, (provider, model, _), _), (totals, spent, wasted) in waiting.items():
            cost, wasted_cost = (self._prices.of(model, usage, provider) for usage in (spent, wasted))
            with self.lock:
                if cost is None:
                    totals[_UNPRICED] += spent.input_tokens + spent.output_tokens
                else:
                    totals[_COST] += cost
                    totals[_WASTED_COST] += wasted_cost or 0.0

    def _observe_runs(self, column: int, _: metrics.CallbackOptions) -> Iterator[metrics.Observation]:
        if column == _RUNS:  # The first to be read. At exit, no later report will come.
            self.flush(time.monotonic() if threading.main_thread().is_alive() else math.inf)
        if column >= _UNPRICED:
            self._price()
        return self._observe(self._runs, column)

    def _observe_agents(self, column: int, _: metrics.CallbackOptions) -> Iterator[metrics.Observation]:
        return self._observe(self._agents, column)

    def _observe_calls(self, column: int, _: metrics.CallbackOptions) -> Iterator[metrics.Observation]:
        return self._observe(self._calls, column)

    def _observe(self, series: _Series, column: int) -> Iterator[metrics.Observation]:
        with self.lock:
            rows = series.totals.copy()
        for labels, totals in rows.items():
            if totals[column]:  # No series, rather than a cost of 0, for a model without a price.
                known = {k: value for k, value in zip(series.keys, labels, strict=True) if value is not None}
                yield metrics.Observation(totals[column], {**known, "steadyspan.instance": self._instance})


def _size(waiting: tuple[RunReport, list[RunReport], float]) -> int:
    return sum(report.size() for report in (waiting[0], *waiting[1]))


def _event_logger(provider: "LoggerProvider | None") -> "Logger":
    try:
        from opentelemetry.logs import get_logger
    except ImportError:  # Before SDK 1.46.
        from opentelemetry._logs import get_logger  # type: ignore[assignment]
    return get_logger("steadyspan", logger_provider=provider)


def _emit_evaluation(logger: "Logger", report: RunReport) -> None:
    verdict = report.verdict
    root = trace.NonRecordingSpan(trace.SpanContext(report.trace_id, report.root_id or 0, is_remote=False))
    logger.emit(
        event_name="gen_ai.evaluation.result",
        timestamp=report.end_ns,
        context=trace.set_span_in_context(root),
        attributes={
            "gen_ai.evaluation.name": "steadyspan.stability",
            "gen_ai.evaluation.score.label": verdict.state,
            **({"gen_ai.evaluation.explanation": verdict.evidence} if verdict.evidence else {}),
            **verdict.to_attributes(),
        },
    )


def _after_fork() -> None:
    for run_metrics in _alive:
        run_metrics._reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
