import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from steadyspan import Settings, StabilityProcessor
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.raw import RawSpan


@pytest.fixture(scope="session")
def read():
    reader = Reader(Settings())

    def read(attributes, *, name="span", scope="app", events=(), error=None):
        if step := reader.read(RawSpan(name, scope, attributes, events, error)):
            step.instrumentor = 0  # So that steps from different scopes can be compared.
        return step

    return read


class App:
    """An application that writes spans by hand, with the processor in it."""

    def __init__(self, **settings):
        self.provider, self._exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
        self.processor = StabilityProcessor(Settings(**settings))
        self.provider.add_span_processor(self.processor)
        self.provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("app")

    def span(self, operation, attributes=None, name=None, **options):
        attributes = {"gen_ai.operation.name": operation, **(attributes or {})}
        return self.tracer.start_as_current_span(name or operation, attributes=attributes, **options)

    def chat(self, tokens=(100, 10), attributes=None, **options):
        usage = zip(("gen_ai.usage.input_tokens", "gen_ai.usage.output_tokens"), tokens, strict=False)
        return self.span("chat", dict(usage) | (attributes or {}), **options)

    def tool(self, tool, attributes=None, **options):
        return self.span("execute_tool", {"gen_ai.tool.name": tool, **(attributes or {})}, **options)

    @property
    def spans(self):
        assert self.processor.errors == 0
        return self._exporter.get_finished_spans()

    @property
    def run(self):
        """Our attributes on the one run's root."""
        (root,) = [span for span in self.spans if span.attributes.get("steadyspan.scope") == "run"]
        return {key.removeprefix("steadyspan."): value for key, value in root.attributes.items()}


@pytest.fixture
def make_app():
    return App


@pytest.fixture
def app():
    return App()
