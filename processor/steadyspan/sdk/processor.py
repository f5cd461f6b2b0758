"""The span processor."""

import inspect
import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Final

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import SpanContext

from steadyspan.interrupts import is_from_signal, is_interrupt, origin
from steadyspan.metrics.runs import RunMetrics
from steadyspan.sdk.delivery import raise_after_sdk, rescue_from_sdk_log
from steadyspan.sdk.fallback import PublicHooks, fields_are_known
from steadyspan.sdk.hooks import Hooks
from steadyspan.sdk.shared import SharedEngine
from steadyspan.settings import Settings, settings_from
from steadyspan.verdict import Verdict

if TYPE_CHECKING:
    from opentelemetry.logs import LoggerProvider
    from opentelemetry.metrics import MeterProvider

_logger: Final = logging.getLogger("steadyspan")
_LOGGED_ERRORS: Final = 5
_NOT_SETTINGS: Final = {"meter_provider", "logger_provider", "on_verdict"}


class StabilityProcessor(SpanProcessor):
    """Adds `steadyspan.*` attributes to GenAI spans as they end. `install` adds one to a provider.

    It is safe across threads and forks, and its faults never reach the application: it counts them in
    `errors`, and logs the first few. The application's own timeouts do. Keywords are those of `Settings`.

    `on_verdict(verdict, span_context)` is called, on the thread that ends the step, whenever an agent becomes
    `warning` or `unstable`. Its errors are counted too, but `SystemExit` and `KeyboardInterrupt` pass.

    Metrics and evaluation events go to `meter_provider` and `logger_provider`, or else to the global ones.
    Idle runs expire as other runs begin, and all at once on `force_flush` and `shutdown`.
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
        self.errors = 0
        self._gives_way = False  # To a processor with keywords that the application adds by hand.
        self._has_joined = self._end_is_checked = False
        keywords.update(
            settings=settings,
            meter_provider=meter_provider,
            logger_provider=logger_provider,
            on_verdict=on_verdict,
        )
        self._hooks = Hooks(self._configure(_given(keywords)), self._fault)
        self._sdk = self._hooks if fields_are_known() else PublicHooks(self._hooks, self._fault)
        rescue_from_sdk_log()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if not self._has_joined:
            self._guarded(lambda: self._join(getattr(span, "_span_processor", None)))
        self._sdk.on_start(span, parent_context)

    def _on_ending(self, span: Span) -> None:
        self._end_is_checked = True
        self._sdk.on_ending(span)

    def on_end(self, span: ReadableSpan) -> None:
        if not self._end_is_checked:
            self._end_is_checked = True
            _logger.warning(
                "steadyspan cannot annotate spans: its processor sees them only after they have ended. "
                "Call steadyspan.install() instead."
            )

    def _join(self, pipeline: Any) -> None:
        """The first span shows which processors this one was put among."""
        if members := getattr(pipeline, "_span_processors", None):
            self._end_is_checked = True
            if type(self) is StabilityProcessor:  # Saves every later span two calls.
                vars(self).update(on_start=self._sdk.on_start, _on_ending=self._sdk.on_ending)
            if self not in members:  # The SDK calls `_on_ending` on these alone, and few wrappers pass it on.
                relay = SpanProcessor()
                vars(relay).update(_on_ending=self._on_ending, processor=self)
                pipeline.add_span_processor(relay)
        if self._keywords and not self._gives_way:
            for other in processors_in(pipeline):
                if other._gives_way:
                    other.settings, other._keywords = self.settings, self._keywords
                    other._hooks.use(self._hooks.engine)
        self._has_joined = True

    def _configure(self, keywords: dict[str, Any]) -> SharedEngine:
        """Take these keywords for its own, if they are valid, and make an engine for them."""
        if inspect.iscoroutinefunction(listener := keywords.get("on_verdict")):
            raise TypeError("on_verdict must be a plain function: nothing awaits it as a span ends")
        values = {name: keywords[name] for name in keywords.keys() - _NOT_SETTINGS}
        self.settings, self._keywords = settings_from(values.pop("settings", None), values), keywords
        metrics = RunMetrics(self.settings, keywords.get("meter_provider"), keywords.get("logger_provider"))
        return SharedEngine(
            self.settings, metrics, None if listener is None else partial(self._tell, listener)
        )

    def _update(self, keywords: dict[str, Any]) -> None:
        """Add keywords to the earlier ones. A whole `Settings` mixes with no other settings."""
        merged = self._keywords | (given := _given(keywords))
        if "settings" in merged and given.keys() - _NOT_SETTINGS:
            merged = {name: merged[name] for name in merged.keys() & _NOT_SETTINGS} | given
        if merged != self._keywords:
            self._hooks.use(self._configure(merged))

    def _tell(self, listener: Callable[..., object], verdict: Verdict, context: SpanContext) -> None:
        try:
            listener(verdict, context)
        except BaseException as error:
            # Not `is_interrupt`: a future's bare TimeoutError or CancelledError would pass for one.
            is_error = isinstance(error, Exception) or type(error).__name__ == "CancelledError"
            if not is_error or is_from_signal(error):
                raise
            self._count(error)

    @property
    def evictions(self) -> int:
        """Runs that were dropped before their root ended, because they were idle or over a limit."""
        return self._hooks.engine.runs.evictions

    @property
    def runs_in_flight(self) -> int:
        """How many runs it holds now."""
        return len(self._hooks.engine.runs)

    @property
    def memory_bytes(self) -> int:
        """What is held for runs now. `max_memory_mib` is its limit."""
        return self._hooks.engine.runs.meter.bytes

    def verdict(self, span: trace.Span | None = None) -> Verdict:
        """The verdict so far on the agent at work in `span`, which is the current span by default."""
        return self._hooks.engine.verdict(getattr(span or trace.get_current_span(), "_steadyspan", None))

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        self._guarded(lambda: self._hooks.engine.flush(is_last=False))
        return True

    def shutdown(self) -> None:
        self._guarded(lambda: self._hooks.engine.flush(is_last=True))
        self._has_joined = False  # Logfire puts it in a new provider each time that it is configured.
        for hook in "on_start", "_on_ending":
            vars(self).pop(hook, None)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._fault(error)

    def _fault(self, error: BaseException) -> None:
        if is_interrupt(error):
            raise_after_sdk(error)
        else:
            self._count(error)

    def _count(self, error: BaseException) -> None:
        self.errors += 1
        if self.errors <= _LOGGED_ERRORS:
            # An exception's message can quote a prompt, so only its type and place are logged.
            last = origin(error)
            place = f"{last.tb_frame.f_code.co_qualname}, line {last.tb_lineno}" if last else "steadyspan"
            _logger.warning("%s in %s; the span went on as it was", type(error).__name__, place)


def processors_in(pipeline: object) -> Iterator[StabilityProcessor]:
    """Ours among a provider's processors, through the SDK's groups and through wrappers such as Logfire's."""
    if isinstance(pipeline, StabilityProcessor):
        yield pipeline
    for inner in getattr(pipeline, "_span_processors", None) or [getattr(pipeline, "processor", None)]:
        if isinstance(inner, SpanProcessor):
            yield from processors_in(inner)


def _given(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}
