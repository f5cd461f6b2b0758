"""The span processor."""

import inspect
import logging
import os
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Span, SpanProcessor
from opentelemetry.trace import SpanContext

from steadyspan.diagnosis.engine import Engine
from steadyspan.diagnosis.verdict import Verdict
from steadyspan.interrupts import is_interrupt, origin
from steadyspan.sdk.delivery import raise_after_sdk
from steadyspan.sdk.fallback import PublicHooks, fields_are_known
from steadyspan.sdk.hooks import Hooks
from steadyspan.sdk.metrics import RunMetrics
from steadyspan.settings import Settings, settings_from

if TYPE_CHECKING:
    from opentelemetry.logs import LoggerProvider
    from opentelemetry.metrics import MeterProvider

_logger: Final = logging.getLogger("steadyspan")
_LOGGED_ERRORS: Final = 5


class StabilityProcessor(SpanProcessor):
    """Adds `steadyspan.*` attributes to GenAI spans as they end. Add it to a provider, first or last.

    It is safe across threads and forks, and its faults never reach the application: it counts them in
    `errors`, and logs the first few. The application's own timeouts do. Keywords are those of `Settings`.

    `on_verdict(verdict, span_context)` is called, on the thread that ends the step, whenever an agent
    becomes `warning` or `unstable`.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        meter_provider: "MeterProvider | None" = None,
        logger_provider: "LoggerProvider | None" = None,
        on_verdict: Callable[[Verdict, SpanContext], object] | None = None,
        **keywords: Any,
    ) -> None:
        if inspect.iscoroutinefunction(on_verdict):
            raise TypeError("on_verdict must be a plain function: nothing awaits it as a span ends")
        self.settings = settings_from(settings, keywords)
        self.errors = 0
        metrics = RunMetrics(self.settings, meter_provider, logger_provider)
        self._engine = Engine(self.settings, metrics.record)
        self._hooks = Hooks(self._engine, self._fault, on_verdict)
        self._sdk = self._hooks if fields_are_known() else PublicHooks(self._hooks, self._fault)
        if type(self) is StabilityProcessor:  # Saves every span two calls.
            self.on_start = self._sdk.on_start  # type: ignore[method-assign]
            self._on_ending = self._sdk.on_ending  # type: ignore[method-assign]
        if hasattr(os, "register_at_fork"):
            after_fork = weakref.WeakMethod(self._engine.after_fork)
            os.register_at_fork(after_in_child=lambda: (reset := after_fork()) and reset())

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        self._sdk.on_start(span, parent_context)

    def _on_ending(self, span: Span) -> None:
        self._sdk.on_ending(span)

    @property
    def evictions(self) -> int:
        """Runs that were dropped before their root ended, because they were idle or over `max_runs`."""
        return self._engine.evictions

    @property
    def runs_in_flight(self) -> int:
        return len(self._engine.runs)

    def verdict(self, span: trace.Span | None = None) -> Verdict:
        """The verdict so far on the agent at work in `span`, which is the current span by default."""
        invocation = self._hooks.invocation(span or trace.get_current_span())
        return self._engine.verdict(invocation) if invocation else Verdict()

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        self._guarded(self._engine.sweep)
        return True

    def shutdown(self) -> None:
        self._guarded(self._engine.flush)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._fault(error)

    def _fault(self, error: BaseException) -> None:
        if is_interrupt(error):
            raise_after_sdk(error)
            return
        self.errors += 1
        if self.errors <= _LOGGED_ERRORS:
            # An exception's message can quote a prompt, so only its type and place are logged.
            last = origin(error)
            place = f"{last.tb_frame.f_code.co_qualname}, line {last.tb_lineno}" if last else "steadyspan"
            _logger.warning("%s in %s; the span went on as it was", type(error).__name__, place)
