"""Named unwrappers. Each takes a JSON object and returns what it wraps, or the object itself.

Frameworks wrap a tool's arguments and result in objects whose ids and step numbers change at every call.
Left on, they would make every repeat look new.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

Unwrapper: TypeAlias = Callable[[dict[str, Any]], Any]


def langchain_message(value: dict[str, Any]) -> Any:
    """A ToolMessage, as a plain dump or in LangChain's own serial form, and a Command that carries one."""
    if value.get("type") == "tool" and "data" in value:
        return value["data"]
    if value.get("type") == "constructor" and "lc" in value:
        return value.get("kwargs")
    if "tool_call_id" in value and "content" in value:
        return value["content"]
    if "goto" in value and isinstance(update := value.get("update"), dict) and update.get("messages"):
        return update["messages"][-1]
    return value


def traceloop_call(value: dict[str, Any]) -> Any:
    """OpenLLMetry's record of a LangChain callback."""
    if "kwargs" not in value:
        return value
    if "input_str" in value:
        return value.get("inputs") or value["input_str"]
    return value.get("output", value)


def python_call(value: dict[str, Any]) -> Any:
    """A function's `args` and `kwargs`."""
    if "kwargs" not in value or "args" not in value:
        return value
    return [value["args"], value["kwargs"]] if value["args"] else value["kwargs"]


def single_result(value: dict[str, Any]) -> Any:
    """`{"result": ...}`, which Google ADK puts around anything but an object."""
    return value["result"] if len(value) == 1 and "result" in value else value


def typed_output(value: dict[str, Any]) -> Any:
    """The Vercel AI SDK's `{"type": "text", "value": ...}`."""
    return value["value"] if len(value) == 2 and "type" in value and "value" in value else value


def mcp_result(value: dict[str, Any]) -> Any:
    """An MCP CallToolResult."""
    is_result = isinstance(value.get("content"), list | tuple) and value.keys() <= _MCP_KEYS
    return (value["content"] or value.get("structuredContent") or "") if is_result else value


_MCP_KEYS = {"content", "structuredContent", "isError", "_meta", "meta"}
# Each envelope above has one of these keys. An object with none is not shown to the unwrappers.
ENVELOPE_KEYS = frozenset({"type", "content", "goto", "kwargs", "result"})

UNWRAPPERS: dict[str, Unwrapper] = {
    unwrapper.__name__: unwrapper
    for unwrapper in (langchain_message, traceloop_call, python_call, single_result, typed_output, mcp_result)
}
