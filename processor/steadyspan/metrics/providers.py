"""Finds a model in the price list that genai-prices ships, from the names that a span gives.

Importing this takes 0.3 s.
"""

import re
from collections.abc import Iterator

from genai_prices.data_snapshot import find_provider_by_id, get_snapshot
from genai_prices.types import ModelInfo, Provider

# The start of a provider's name, where the list does not know it or would take it for the model's maker.
_ALIASES = {
    "azure": r"az\b|azure",
    "aws": r"aws|amazon|(anthropic.?)?bedrock",
    "google": r"gcp|google|(anthropic.?)?vertex",
    "x-ai": r"x.?ai\b",
    "zai": r"z.ai\b",
    "zhipuai": r"zhipu",
    "fireworks": r"fireworks",
    "together": r"together",
    "github-copilot": r"github.?copilot",
}
_BEDROCK_ID = re.compile(r"arn:aws|[a-z][a-z-]*\.[a-z]")  # As in "us.anthropic.claude-...".
_BEDROCK_MAKERS = ("amazon", "anthropic", "meta", "mistral")  # OpenLLMetry leaves these out of the id.


def find_model(provider: str | None, model: str) -> ModelInfo | None:
    """The list's entry for a model. `provider` is a Step's: a name, then perhaps "@" and a host."""
    name, _, host = (provider or "").lower().partition("@")
    listed = get_snapshot().providers
    at_host = [seller for seller in listed if re.match(seller.api_pattern, f"https://{host}/")]
    seller = _named(name)
    if at_host and seller not in at_host:
        seller = at_host[0]
    found = (
        at.find_model(reference, all_providers=listed) for at, reference in _entries(seller, model.lower())
    )
    return next(filter(None, found), None)


def _entries(seller: Provider | None, model: str) -> Iterator[tuple[Provider, str]]:
    """Where the model may be listed, and under what name, best first."""
    prefix, slash, rest = model.partition("/")
    prefixed = _named(prefix) if slash else None  # As in LiteLLM's "groq/llama-3.3-70b-versatile".
    if seller is None and not prefixed and _BEDROCK_ID.match(model):
        seller = _named("aws")
    if seller:
        yield seller, model
        if seller is prefixed:
            yield seller, rest
        if seller.id == "aws":
            yield from ((seller, f"{maker}.{model}") for maker in _BEDROCK_MAKERS)
    if prefixed:
        yield prefixed, rest
    # Last, its maker's price.
    model = rest if prefixed else model
    yield from (
        (at, model) for at in get_snapshot().providers if at.model_match and at.model_match.is_match(model)
    )


def _named(name: str) -> Provider | None:
    alias = next((known for known, pattern in _ALIASES.items() if re.match(pattern, name)), None)
    # The Vercel AI SDK adds the API's name, as in "groq.chat".
    return find_provider_by_id(get_snapshot().providers, alias or name.partition(".")[0])
