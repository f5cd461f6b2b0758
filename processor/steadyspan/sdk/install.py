"""Adds the span processor to an application's tracing, however that was set up."""

import logging
import sys
from collections.abc import Callable
from typing import Any, Final

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from steadyspan.sdk.processor import StabilityProcessor, processors_in

try:
    from opentelemetry.logs import _internal as logs_api
except ImportError:  # Before API 1.46.
    from opentelemetry._logs import _internal as logs_api  # type: ignore[attr-defined, no-redef]

_logger: Final = logging.getLogger("steadyspan")
_UNSET: Final = trace.ProxyTracerProvider, trace.NoOpTracerProvider
_NO_PROVIDER: Final = (
    "steadyspan is off for now: no SDK TracerProvider is set. Call steadyspan.install() after tracing is "
    "set up, or pass it the provider. Under opentelemetry-instrument, install opentelemetry-distro."
)
_OTHER_PROVIDER: Final = (
    "steadyspan is off: %s.%s is no SDK TracerProvider, so it runs no span processors. Trace with "
    "opentelemetry-sdk, or export OTLP through `steadyspan serve`. With ddtrace, unset "
    "DD_TRACE_OTEL_ENABLED and export the SDK's spans to the Datadog Agent's OTLP port."
)


def install(provider: trace.TracerProvider | None = None, **keywords: Any) -> StabilityProcessor:
    """Annotate the spans of `provider`: by default, of the global one and of MLflow's if that is imported.

    Keywords are those of `StabilityProcessor`. A provider keeps one processor: a later call returns it, and
    adds its keywords to the earlier ones. If the provider cannot be used, a warning says what to do. Content
    in log records is read too, from the global logger provider and from `logger_provider`.

    With no provider yet, it takes the global one when that is set. A run that is under way keeps its
    thresholds and budget when a later call changes them.
    """
    providers: list[object] = [provider or trace.get_tracer_provider()]
    setters: list[tuple[object, str]] = []  # Where providers that do not exist yet will be set.
    mlflow = getattr(sys.modules.get("mlflow.tracing.provider"), "provider", None)
    if mlflow and (provider is None or provider is mlflow.get()):
        providers.append(mlflow.get())
        setters.append((mlflow, "set"))
    elif isinstance(providers[0], _UNSET):
        _logger.warning(_NO_PROVIDER)
    if provider is None and isinstance(providers[0], _UNSET):
        setters.append((trace, "_set_tracer_provider"))  # The public one may have been imported by name.

    if processor := next(filter(None, map(_processor_of, providers + [owner for owner, _ in setters])), None):
        processor._update(keywords)
    else:
        processor = StabilityProcessor(**keywords)
        processor._gives_way = True
    for each in filter(None, providers):
        _add(each, processor)
    for owner, name in setters:
        _follow(owner, name, processor, _add)
    # `get_logger_provider` may set one from the environment, and the application's own would then be refused.
    for each in logs_api._LOGGER_PROVIDER, keywords.get("logger_provider"):
        _add_for_logs(each, processor)
    _follow(logs_api, "_set_logger_provider", processor, _add_for_logs)
    return processor


def _processor_of(owner: object) -> StabilityProcessor | None:
    pipeline = getattr(getattr(owner, "provider", owner), "_active_span_processor", None)
    return next(processors_in(pipeline), getattr(owner, "_steadyspan", None))


def _add(provider: Any, processor: StabilityProcessor) -> None:
    if hasattr(provider, "set_provider"):  # Logfire's, which gets a new one of the SDK's when configured.
        _add(provider.provider, processor)
        _follow(provider, "set_provider", processor, _add)
    elif isinstance(provider, TracerProvider):
        if _processor_of(provider) is None:
            TracerProvider.add_span_processor(provider, processor)  # Phoenix's own method drops its exporter.
    elif not isinstance(provider, _UNSET):
        _logger.warning(_OTHER_PROVIDER, type(provider).__module__, type(provider).__name__)


def _add_for_logs(provider: Any, processor: StabilityProcessor) -> None:
    if hasattr(provider, "set_provider"):  # Logfire's again.
        _add_for_logs(provider.provider, processor)
        _follow(provider, "set_provider", processor, _add_for_logs)
    elif hasattr(provider, "add_log_record_processor"):
        from steadyspan.sdk.logs import add_to  # The logs SDK is loaded only if the application has it.

        add_to(provider, processor)


def _follow(
    owner: Any,
    setter_name: str,
    processor: StabilityProcessor,
    add: Callable[[Any, StabilityProcessor], None],
) -> None:
    """Add the processor to each provider that `owner` is given from now on."""
    if not hasattr(owner, "_steadyspan"):
        set_provider = getattr(owner, setter_name)

        def add_and_set(provider: object, *arguments: Any, **keywords: Any) -> None:
            add(provider, owner._steadyspan)
            set_provider(provider, *arguments, **keywords)

        setattr(owner, setter_name, add_and_set)
    owner._steadyspan = processor
