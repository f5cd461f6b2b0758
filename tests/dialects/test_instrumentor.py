from importlib.metadata import entry_points

from opentelemetry.trace import NoOpTracerProvider

(ENTRY_POINT,) = set(entry_points(group="opentelemetry_instrumentor", name="steadyspan"))


def test_registering_again_enriches_once(app):
    for _ in range(2):
        ENTRY_POINT.load()().instrument(tracer_provider=app.provider, skip_dep_check=True)
    with app.span("invoke_agent"), app.chat():
        pass
    assert (app.run["turns"], app.run["tokens.input"]) == (1, 100)


def test_with_no_sdk_it_says_so_and_does_not_raise(caplog):
    ENTRY_POINT.load()().instrument(tracer_provider=NoOpTracerProvider())
    assert "no SDK TracerProvider" in caplog.text
