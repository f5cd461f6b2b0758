"""Adds the span processor to an application's tracing, however that was set up."""

import logging
import sys
from typing import Any, Final

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from steadyspan.sdk.pipeline import processors_in
from steadyspan.sdk.processor import StabilityProcessor

_logger: Final = logging.getLogger("steadyspan")
_NO_PROVIDER: Final = (
    "steadyspan is off: no SDK TracerProvider is set. Call steadyspan.install() after tracing is set up, "
    "or pass it the provider. Under opentelemetry-instrument, install opentelemetry-distro."
)
_OTHER_PROVIDER: Final = (
    "steadyspan is off: %s.%s is no SDK TracerProvider, so it runs no span processors. Trace with "
    "opentelemetry-sdk, or export OTLP through `steadyspan serve`. With ddtrace, unset "
    "DD_TRACE_OTEL_ENABLED and export the SDK's spans to the Datadog Agent's OTLP port."
)


def install(provider: trace.TracerProvider | None = None, **keywords: Any) -> StabilityProcessor:
    """Annotate the spans of `provider`: by default, of the global one and of MLflow's if that is imported.

    Keywords are those of `StabilityProcessor`. A provider keeps one processor: a later call returns it, and
    adds its keywords to the earlier ones. If the provider cannot be used, a warning says what to do.
    """
    chosen: Any = provider or trace.get_tracer_provider()
    # Logfire and MLflow keep the SDK's provider inside, and set a new one whenever they are configured.
    providers, setters = [chosen], []
    if hasattr(chosen, "set_provider"):
        providers, setters = [chosen.provider], [(chosen, "set_provider")]
    mlflow = getattr(sys.modules.get("mlflow.tracing.provider"), "provider", None)
    if mlflow and (provider is None or provider is mlflow.get()):
        providers.append(mlflow.get())
        setters.append((mlflow, "set"))

    earlier = [*map(_processor_of, providers), *(getattr(owner, "_steadyspan", None) for owner, _ in setters)]
    processor: StabilityProcessor | None = next(filter(None, earlier), None)
    if processor is None:
        processor = StabilityProcessor(**keywords)
        processor._gives_way = True
    else:
        processor._update(keywords)
    for each in providers:
        _add(each, processor)
    for owner, name in setters:
        _follow(owner, name, processor)

    if isinstance(chosen, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        if not setters:
            _logger.warning(_NO_PROVIDER)
    elif not isinstance(providers[0], TracerProvider):
        _logger.warning(_OTHER_PROVIDER, type(chosen).__module__, type(chosen).__name__)
    return processor


def _processor_of(provider: object) -> StabilityProcessor | None:
    processors = processors_in(getattr(provider, "_active_span_processor", None))
    return next((each for each in processors if isinstance(each, StabilityProcessor)), None)


def _add(provider: object, processor: StabilityProcessor) -> None:
    if isinstance(provider, TracerProvider) and _processor_of(provider) is None:
        TracerProvider.add_span_processor(provider, processor)  # Phoenix's own method drops its exporter.


def _follow(owner: Any, setter_name: str, processor: StabilityProcessor) -> None:
    """Add the processor to each provider that `owner` is given from now on."""
    if not hasattr(owner, "_steadyspan"):
        set_provider = getattr(owner, setter_name)

        def set_and_add(provider: object) -> None:
            _add(provider, owner._steadyspan)
            set_provider(provider)

        setattr(owner, setter_name, set_and_add)
    owner._steadyspan = processor
