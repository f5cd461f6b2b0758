"""Gives the libraries' message objects the plain shapes that the span reader knows."""

from collections.abc import Mapping
from typing import Any

from steadyspan.dialects.history import Message
from steadyspan.dialects.payload import SEQUENCES

_LANGCHAIN_ROLES = {
    **{role: role for role in ("system", "human", "ai", "tool", "function")},
    **{f"{role}MessageChunk": role.lower() for role in ("System", "Human", "AI", "Tool", "Function")},
}
_PLAIN_TYPES = frozenset({str, dict, int, float, bool})


def plain(message: object) -> Message:
    """A message as a dict, with its blocks and tool calls as dicts. The message itself is left as it is."""
    if isinstance(message, str):
        return {"role": "user", "content": message}
    if isinstance(message, tuple) and len(message) == 2:
        message = {"role": message[0], "content": message[1]}
    fields = fields_of(message)
    if isinstance(fields, dict) and fields.get("type") in _LANGCHAIN_ROLES:
        fields = {**fields.get("data", fields), "role": _LANGCHAIN_ROLES[fields["type"]]}
        if str((fields.get("response_metadata") or {}).get("model_provider")).startswith("google"):
            fields["role"] = "model"  # Gemini's name for it, as Gemini's rules apply.
    if not isinstance(fields, dict) or not (fields.get("role") or fields.get("type")):
        raise TypeError(f"a message needs a role, and this {type(message).__name__} has none")
    for key in ("content", "parts", "tool_calls"):
        if isinstance(items := fields.get(key), SEQUENCES) and {*map(type, items)} - {dict}:
            fields = {**fields, key: [fields_of(item) for item in items]}
    if fields.get("status") == "error" and "tool_call_id" in fields:
        result = {"type": "tool_result", "id": fields["tool_call_id"], "content": fields.get("content")}
        return {"role": "tool", "content": [{**result, "is_error": True}]}
    return fields


def fields_of(value: Any, levels: int = 8) -> Any:
    """An object as a dict, and likewise the pydantic models in it. `model_dump` could overflow the stack."""
    if isinstance(value, (dict, str)):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    if not (levels and hasattr(value, "model_dump")):
        return getattr(value, "__dict__", value)
    fields = vars(value) | (getattr(value, "__pydantic_extra__", None) or {})
    return {
        key: member if type(member) in _PLAIN_TYPES else _member(member, levels - 1)
        for key, member in fields.items()
        if member is not None
    }


def _member(value: Any, levels: int) -> Any:
    if levels and type(value) is list:
        return [_member(item, levels - 1) for item in value]
    return fields_of(value, levels) if hasattr(value, "model_dump") else value
