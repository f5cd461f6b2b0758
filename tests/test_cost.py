from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider

from steadyspan import StabilityProcessor
from steadyspan.metrics.prices import Prices
from steadyspan.runs.report import SIZE_BANDS, RunReport, Usage
from steadyspan.settings import Settings
from steadyspan.verdict import Verdict

LISTED = Prices(Settings())
OWN = Prices(
    Settings.load(
        prices={"House": {"input": 2, "output": 10, "cache_read": 0.5}, "gpt-4o": {"input": 0, "output": 0}}
    )
)


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5", "gemini-3-pro-preview", "gpt-5.4"])
@pytest.mark.parametrize("tokens", [5000, 200_000, 200_001, 272_000, 272_001, 900_000])
@pytest.mark.parametrize("calls", [1, 50])
def test_calls_cost_what_the_library_says_of_each(model, tokens, calls):
    one = {"input_tokens": tokens, "output_tokens": 70, "cache_read_tokens": 3000, "cache_write_tokens": 900}
    listed = genai_prices.calc_price(genai_prices.Usage(**one), model).total_price
    usage = Usage(calls, **{name: count * calls for name, count in one.items()})
    assert LISTED.of(model, usage) == pytest.approx(float(listed) * calls)


def library_price(model, provider, **tokens):
    noon = datetime.now(UTC).replace(hour=12)
    usage = genai_prices.Usage(**tokens)
    return float(
        genai_prices.calc_price(usage, model, provider_id=provider, genai_request_timestamp=noon).total_price
    )


def spellings(clause):
    """Names that a model's clause spells out. The model's id is not always one that it matches."""
    for kind, value in vars(clause).items():
        if isinstance(value, list):
            yield from (name for inner in value for name in spellings(inner))
        elif kind != "regex":
            yield value


def sizes(model):
    """A usual request, and one on each side of each of the model's thresholds."""
    prices = vars(model.get_prices(datetime.now(UTC))).values()
    starts = {tier.start for price in prices for tier in getattr(price, "tiers", ())}
    return [5000, *starts, *(start + 1 for start in starts)]


@pytest.mark.parametrize("provider", providers, ids=lambda provider: provider.id)
def test_every_pair_in_the_list_gets_the_library_s_price(provider):
    borrowed = [other for other in providers if other.id in (provider.fallback_model_providers or ())]
    priced = 0
    for model in (model for source in (provider, *borrowed) for model in source.models):
        units = {unit for unit, price in vars(model.get_prices(datetime.now(UTC))).items() if price}
        by_the_token = not units or any(unit.endswith("_mtok") or unit == "requests_kcount" for unit in units)
        for name in {model.id, *spellings(model.match)}:
            for size in sizes(model):
                one = {
                    "input_tokens": size,
                    "output_tokens": 70,
                    "cache_read_tokens": 3000,
                    "cache_write_tokens": 900,
                }
                try:
                    expected = library_price(name, provider.id, **one)
                except LookupError:
                    continue
                usage = Usage(3, **{key: 3 * count for key, count in one.items()})
                price = LISTED.of(name, usage, provider.id)
                assert price == pytest.approx(3 * expected) or (price, expected, by_the_token) == (
                    None,
                    0,
                    False,
                ), (name, size)
                priced += 1
    assert priced


SONNET, BEDROCK_SONNET = "claude-sonnet-4-5-20250929", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"
OSS = "openai/gpt-oss-120b"


@pytest.mark.parametrize(
    ("attributes", "model", "provider", "listed_as"),
    [
        ({"gen_ai.system": "aws.bedrock"}, BEDROCK_SONNET, "aws", None),
        ({"gen_ai.system": "aws.bedrock"}, "nova-pro-v1:0", "aws", "amazon.nova-pro-v1:0"),
        ({"gen_ai.system": "strands-agents"}, BEDROCK_SONNET, "aws", None),
        ({"gen_ai.system": "strands-agents"}, "gpt-4o", "openai", None),
        ({"gen_ai.system": "gcp.vertex.agent"}, "openai/gpt-4o", "openai", "gpt-4o"),
        ({"gen_ai.provider.name": "gcp.vertex_ai"}, "gemini-2.5-pro", "google", None),
        ({"gen_ai.provider.name": "gcp.gen_ai"}, "gemini-2.5-pro", "google", None),
        ({"gen_ai.provider.name": "azure.ai.openai"}, "phi-4", "azure", None),
        ({"gen_ai.system": "az.ai.inference"}, "phi-4", "azure", None),
        ({"gen_ai.provider.name": "x_ai"}, "grok-4", "x-ai", None),
        ({"gen_ai.provider.name": "mistral_ai"}, "mistral-large-latest", "mistral", None),
        ({"gen_ai.provider.name": "Groq"}, OSS, "groq", None),
        ({"gen_ai.provider.name": "groq"}, f"groq/{OSS}", "groq", OSS),
        ({"gen_ai.provider.name": "openai", "server.address": "api.groq.com"}, OSS, "groq", None),
        ({"gen_ai.provider.name": "openai", "server.address": "proxy.internal"}, SONNET, "anthropic", None),
        ({"gen_ai.provider.name": "anthropic", "server.address": "bedrock-runtime.eu-west-1.amazonaws.com"},
         SONNET, "aws", None),
        ({"gen_ai.openai.api_base": "https://me:key@api.groq.com/openai/v1/?key=1"}, OSS, "groq", None),
        ({"openinference.span.kind": "LLM", "llm.provider": "aws", "llm.system": "anthropic"},
         SONNET, "aws", None),
        ({"openinference.span.kind": "LLM", "llm.system": "groq"}, OSS, "groq", None),
        ({"ai.operationId": "ai.streamText.doStream", "ai.model.provider": "groq.chat"}, OSS, "groq", None),
        ({"gen_ai.system": "amazon-bedrock"}, BEDROCK_SONNET, "aws", None),
        ({"gen_ai.system": "bedrock.anthropic.messages"}, SONNET, "aws", None),
        ({}, f"bedrock/{BEDROCK_SONNET}", "aws", BEDROCK_SONNET),
    ],
)  # fmt: skip
def test_a_span_is_priced_by_its_provider(attributes, model, provider, listed_as):
    expected = library_price(listed_as or model, provider, input_tokens=900, output_tokens=70)
    assert spent(model, [900], attributes) == pytest.approx(expected)


def spent(model, sizes, attributes):
    """The cost metric for a run with a call of each size."""
    reader = InMemoryMetricReader()
    tracers = TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(StabilityProcessor(meter_provider=MeterProvider([reader])))
    tracer, call = (
        tracers.get_tracer("app"),
        {"gen_ai.request.model": model, "gen_ai.usage.output_tokens": 70},
    )
    with tracer.start_as_current_span("run"):
        for size in sizes:
            tracer.start_span(
                "chat", attributes=call | {"gen_ai.usage.input_tokens": size} | attributes
            ).end()
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    (cost,) = (metric for metric in scope.metrics if metric.name == "steadyspan.cost.spent")
    return sum(point.value for point in cost.data.data_points)


def test_the_size_bands_have_every_threshold_in_the_list():
    models = (model for provider in providers for model in provider.models)
    prices = (price for model in models for price in vars(model.get_prices(datetime.now(UTC))).values())
    starts = {tier.start for price in prices for tier in getattr(price, "tiers", ())}
    assert 200_000 in starts
    assert starts <= set(SIZE_BANDS)


def test_a_run_that_grows_past_a_threshold_is_priced_call_by_call():
    grown, model = [20_000, 150_000, 200_000, 200_001, 260_000], "gemini-2.5-pro"
    expected = sum(library_price(model, "google", input_tokens=size, output_tokens=70) for size in grown)
    assert spent(model, grown, {}) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("provider", "model", "maker"),
    [
        ("aws", "claude-sonnet-4-5", "anthropic"),
        ("azure", "mistral-large-latest", "mistral"),
        ("groq", "gpt-4o", "openai"),
        ("github", "gpt-4o", "openai"),
    ],
)
def test_a_model_that_its_provider_does_not_list_gets_its_maker_s_price(provider, model, maker):
    expected = pytest.approx(library_price(model, maker, input_tokens=1000, output_tokens=100))
    assert LISTED.of(model, Usage(1, 1000, 100), provider) == expected


def test_so_does_one_whose_name_begins_with_the_provider():
    usage = Usage(1, 1000, 100)
    assert LISTED.of("bedrock/claude-sonnet-4-5", usage) == LISTED.of("claude-sonnet-4-5", usage) > 0


@pytest.mark.parametrize("model", ["whisper-1", "tts-1", "mistral-ocr-2505"])
def test_a_model_that_is_not_paid_by_the_token_has_no_cost(model):
    assert LISTED.of(model, Usage(1, 1000, 100)) is None


def test_a_provider_prefix_and_letter_case_are_understood():
    usage = Usage(1, 1000, 100)
    assert LISTED.of("openai/GPT-4o", usage) == LISTED.of("gpt-4o", usage) > 0


@pytest.mark.parametrize("model", [None, "", "house", "gpt-4o-mine", "ollama/deepseek-r1", "/", "\ud800"])
def test_an_unknown_model_has_no_cost(model):
    assert LISTED.of(model, Usage(1, 1000, 100)) is None


def test_calls_without_token_counts_have_no_cost():
    assert LISTED.of("gpt-4o", Usage(calls=3)) is None


def test_own_prices_come_first_even_when_free():
    assert OWN.of("gpt-4o", Usage(1, 1000, 100)) == OWN.of("gpt-4o", Usage(1, 1000, 100), "azure") == 0


def test_cached_tokens_are_part_of_the_input():
    usage = Usage(1, 10**7, 10**6, cache_read_tokens=6 * 10**6, cache_write_tokens=10**6)
    assert OWN.of("house", usage) == 3 * 2 + 6 * 0.5 + 1 * 2 + 10
    assert OWN.of("house", Usage(1, 10, 0, cache_read_tokens=10**6)) == 0.5


def run(usage, **verdict):
    return RunReport(
        **dict.fromkeys(["trace_id", "root_id", "service", "agent", "start_ns", "end_ns", "failed"]),
        verdict=Verdict(**verdict),
        usage=usage,
        agents={},
    )


def test_a_run_costs_its_priced_models_and_wastes_its_share():
    usage = {(None, "house", 0): Usage(4, 10**6), (None, "unheard-of", 0): Usage(1, 10**6)}
    assert OWN.of_run(run(usage, input_tokens=2 * 10**6, wasted_tokens=500_000)) == (2.0, 0.5)
    assert LISTED.of_run(run(usage)) is None
