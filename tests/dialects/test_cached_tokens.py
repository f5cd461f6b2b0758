import pytest

from steadyspan import Guard, Tripped

READ, WRITE, TOTAL = (
    f"gen_ai.usage.{name}"
    for name in ("cache_read.input_tokens", "cache_creation.input_tokens", "total_tokens")
)


@pytest.mark.parametrize(
    ("scope", "given", "others", "whole"),
    [
        ("app", 10, {READ: 5000, WRITE: 100}, 5110),
        ("app", 10, {WRITE: 5000}, 5010),
        ("app", 3000, {READ: 2000, TOTAL: 5030}, 5000),
        ("app", 3000, {READ: 2000, TOTAL: 3030}, 3000),
        ("app", 3000, {READ: 2000, WRITE: 1000}, 3000),
        ("opentelemetry.instrumentation.botocore.bedrock-runtime", 3000, {READ: 2000}, 5000),
        ("opentelemetry.instrumentation.bedrock", 3000, {READ: 2000, TOTAL: 3030}, 5000),
    ],
)
def test_cached_tokens_count_once_in_totals_and_budgets(make_app, scope, given, others, whole):
    app = make_app(token_budget=16_000)
    app.tracer = app.provider.get_tracer(scope)
    with app.span("invoke_agent"):
        for _ in range(4):
            with app.chat((given, 30), others):
                pass
    assert app.run["tokens.input"] == 4 * whole
    assert (app.run["state"] == "unstable") == (4 * whole > 16_000)


@pytest.mark.parametrize("text", [None, "Done."])
def test_the_guard_counts_a_cache_that_its_input_leaves_out(text):
    with pytest.raises(Tripped) as tripped:
        Guard(token_budget=4000).record_turn(10, 30, text, cache_read_tokens=5000)
    assert tripped.value.verdict.input_tokens == 5010
