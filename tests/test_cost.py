import genai_prices
import pytest

from steadyspan.diagnosis.cost import Prices
from steadyspan.diagnosis.verdict import RunReport, Usage, Verdict
from steadyspan.settings import Settings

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


def test_a_provider_prefix_and_letter_case_are_understood():
    usage = Usage(1, 1000, 100)
    assert LISTED.of("openai/GPT-4o", usage) == LISTED.of("gpt-4o", usage) > 0


@pytest.mark.parametrize("model", [None, "", "house", "gpt-4o-mine", "ollama/deepseek-r1", "/", "\ud800"])
def test_an_unknown_model_has_no_cost(model):
    assert LISTED.of(model, Usage(1, 1000, 100)) is None


def test_calls_without_token_counts_have_no_cost():
    assert LISTED.of("gpt-4o", Usage(calls=3)) is None


def test_own_prices_come_first_even_when_free():
    assert OWN.of("gpt-4o", Usage(1, 1000, 100)) == 0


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
    usage = {(None, "house"): Usage(4, 10**6), (None, "unheard-of"): Usage(1, 10**6)}
    assert OWN.of_run(run(usage, input_tokens=2 * 10**6, wasted_tokens=500_000)) == (2.0, 0.5)
    assert LISTED.of_run(run(usage)) is None
