"""The engine, as an application's threads share it."""

import os
import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry.trace import SpanContext

from steadyspan.dialects.logs import by_span, read_content
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import AGENT, Record
from steadyspan.inputs.raw import RawSpan
from steadyspan.inputs.raw_log import RawLog
from steadyspan.metrics.runs import RunMetrics
from steadyspan.runs.engine import Engine, present_trouble
from steadyspan.runs.join import join
from steadyspan.runs.run import Invocation
from steadyspan.runs.tree import Node
from steadyspan.sdk.langfuse_filter import let_verdicts_through
from steadyspan.sdk.lone_calls import LoneCalls
from steadyspan.settings import Settings
from steadyspan.verdict import STATES, Attributes, Verdict


class SharedEngine:
    """Spans are read before the lock is taken, and listeners are called after it.

    The runs share their metrics' lock. A finalizer can end a span under either, so two could deadlock.
    """

    def __init__(
        self,
        settings: Settings,
        metrics: RunMetrics,
        on_verdict: Callable[[Verdict, SpanContext], object] | None,
    ) -> None:
        self.reader, self.runs = Reader(settings), Engine(settings)
        self._metrics, self._on_verdict = metrics, on_verdict
        self.logs: dict[int, list[RawLog]] = {}  # Of open spans, by id. Single operations need no lock.
        self._lone = LoneCalls()
        runs = weakref.ref(self.runs)
        metrics.watch_memory(lambda: alive.meter.bytes if (alive := runs()) is not None else 0)
        if hasattr(os, "register_at_fork"):
            after_fork = weakref.WeakMethod(self.runs.forget)
            os.register_at_fork(after_in_child=lambda: (reset := after_fork()) and reset())

    def judge(
        self, node: Node, span: RawSpan, end_ns: int, context: SpanContext, into: dict[str, Any]
    ) -> None:
        """Add the attributes for a span that is ending to `into`."""
        reader, runs, news = self.reader, self.runs, None
        node.step, failed = reader.read(span), reader.has_failed(span)
        if self.logs and (logs := self.logs.pop(node.span_id, None)):
            self._complete(node, logs)
        with self._metrics.lock:
            if attributes := runs.judge(node, failed, end_ns):
                into |= attributes
                if self._on_verdict is not None:
                    news = _news(node, attributes)
                if node.parent is None:
                    if attributes.get("steadyspan.turns") == 1:
                        self._lone.add(node, end_ns, runs.updates[-1][0])
                elif self._lone and (stray := self._lone.take_stray(node, end_ns)):
                    self._metrics.withdraw(stray)
        if runs.updates:
            self._report()
        if news is not None and self._on_verdict is not None:
            self._on_verdict(news, context)

    def _complete(self, node: Node, logs: list[RawLog]) -> None:
        record = Record(node.span_id, 0, "", 0, 0, node.step)
        for content in filter(None, (read_content(self.reader, group) for group in by_span(logs))):
            join([record], {content.key: content})
        node.step = record.step

    def verdict(self, span: Node | None) -> Verdict:
        """The verdict so far on the agent that last worked in `span` or in the nearest one around it."""
        with self._metrics.lock:
            for node in span.upwards() if span else ():
                if invocation := node.invocations[-1] if node.invocations else node.invocation:
                    return invocation.verdict(_signals(invocation))
                if (role := node.role()) and role.kind == AGENT:
                    break  # It has yet to take a step, and its caller's trouble is not its own.
        return Verdict()

    def flush(self, *, is_last: bool) -> None:
        """Report the runs that have expired or, if this `is_last`, all of them."""
        with self._metrics.lock:
            self.runs.flush() if is_last else self.runs.expire()
        self._report()
        self._metrics.flush()

    def _report(self) -> None:
        let_verdicts_through()
        while True:
            with self._metrics.lock:
                if not self.runs.updates:
                    return
                # Under the lock, so that a run's reports are counted in their order.
                self._metrics.count(*(update := self.runs.updates.popleft()))
            self._metrics.emit(update[0])


def _news(node: Node, attributes: Attributes) -> Verdict | None:
    """The verdict on the trouble at hand, if the step has made its agent's state rise."""
    if (invocation := (node.parent or node).invocation) is None or "steadyspan.turn" not in attributes:
        return None
    if invocation.announce(STATES.index(attributes["steadyspan.state"])):
        return invocation.verdict(_signals(invocation), now=present_trouble(invocation))
    return None


def _signals(invocation: Invocation) -> int:
    return invocation.sequence.readings.saw if invocation.sequence else 0
