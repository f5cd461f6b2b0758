"""Claude signs its thinking against all that came before, and refuses it after any other history."""

from copy import copy
from typing import Any, Final

from steadyspan.dialects.messages import unwrapped
from steadyspan.dialects.payload import SEQUENCES
from steadyspan.guard.messages import fields_of, plain

# Bedrock names a block by its one key. LiteLLM lists these blocks apart, under `thinking_blocks`.
_NAMES: Final = ("thinking", "redacted_thinking", "reasoning")
_SIGNATURES: Final = frozenset({"signature", "data", "redactedContent", "redacted_content"})
_BLOCK_LISTS: Final = ("content", "parts", "thinking_blocks")


def has_signed_thinking(message: Any) -> bool:
    """Gemini's signatures do not count: they do not depend on the history, and have to be sent back."""
    fields = plain(message)
    lists = [blocks for key in _BLOCK_LISTS if isinstance(blocks := fields.get(key), SEQUENCES)]
    return fields.get("role") != "model" and any(_is_signed(block) for blocks in lists for block in blocks)


def without_signed_thinking(messages: list[Any]) -> list[Any]:
    """Messages that have some are copied without it, or left out if they have nothing else."""
    kept = []
    for message in messages:
        if has_signed_thinking(message):
            fields = plain(message := _stripped(message))
            if not any(map(fields.get, ("content", "parts", "tool_calls"))):
                continue
        kept.append(message)
    return kept


def _stripped(message: Any) -> Any:
    if isinstance(message, tuple):
        return message[0], _stripped({"content": message[1]})["content"]
    fields = dict(message) if hasattr(message, "keys") else vars(message)
    if "data" in fields:  # From LangChain's `message_to_dict`.
        return {**fields, "data": _stripped(fields["data"])}
    twin = fields if hasattr(message, "keys") else copy(message)
    for key in _BLOCK_LISTS:
        if isinstance(blocks := fields.get(key), SEQUENCES):
            rest = [block for block in blocks if not _is_signed(block)]
            (twin if twin is fields else vars(twin))[key] = rest
    return twin


def _is_signed(block: Any) -> bool:
    if not isinstance(fields := fields_of(block), dict):
        return False
    fields = unwrapped(fields)
    name = fields.get("type") or next(iter(fields), "")
    return name.startswith(_NAMES) and _holds_signature(fields)


def _holds_signature(fields: dict[str, Any], levels: int = 3) -> bool:
    return any(
        levels and _holds_signature(value, levels - 1)
        if isinstance(value, dict)
        else value and key in _SIGNATURES
        for key, value in fields.items()
    )
