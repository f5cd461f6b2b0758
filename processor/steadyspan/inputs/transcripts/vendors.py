"""Messages as Anthropic's and OpenAI's APIs have them, which several formats store as they are."""

from typing import Any

from msgspec import Struct

from steadyspan.inputs.transcripts.prompts import without_reminders
from steadyspan.inputs.transcripts.session import Agent
from steadyspan.inputs.transcripts.spans import Turn, Usage, as_json

_TEXT_TYPES = ("text", "input_text", "output_text")


class Block(Struct):
    """A part of a message's content."""

    type: str | None = None
    text: str | None = None
    thinking: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None


class _Details(Struct):
    cached_tokens: int | None = None


class Counts(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    input_tokens_details: _Details | None = None

    def usage(self) -> Usage:
        """Anthropic leaves the cache out of the input, and OpenAI does not."""
        read, written = self.cache_read_input_tokens, self.cache_creation_input_tokens
        total = self.prompt_tokens
        if details := self.prompt_tokens_details or self.input_tokens_details:
            total, read = total or self.input_tokens, details.cached_tokens
        elif total is None and self.input_tokens is not None:
            total = self.input_tokens + (read or 0) + (written or 0)
        return Usage(total, self.completion_tokens or self.output_tokens, read, written)


class Message(Struct):
    role: str | None = None
    content: str | list[Block | str] | None = None
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    usage: Counts | None = None

    def blocks(self) -> list[Block]:
        content = self.content if isinstance(self.content, list) else [self.content or ""]
        return [Block(text=block) if isinstance(block, str) else block for block in content]

    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks() if block.text)


class Item(Message):
    """An item of the Responses API."""

    type: str | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    output: Any = None
    tools: Any = None
    summary: str | list[Block] | None = None

    @property
    def is_from_model(self) -> bool:
        return self.role == "assistant" or self.type == "reasoning" or (self.type or "").endswith("_call")

    @property
    def is_result(self) -> bool:
        return (self.type or "").endswith("_output")


def take_reply(agent: Agent, turn: Turn, message: Message) -> None:
    """Add the model's message to its turn."""
    turn.model, turn.finish_reason = message.model or turn.model, message.stop_reason or turn.finish_reason
    if message.usage:
        turn.usage = message.usage.usage()
    for block in message.blocks():
        if block.type == "tool_use":
            agent.call(block.id, block.name, block.input)
        elif block.thinking:
            turn.thoughts.append(block.thinking)
        elif block.text:
            turn.texts.append(block.text)


def take_item(agent: Agent, turn: Turn, item: Item) -> None:
    """Add one of the model's items to its turn."""
    if item.role:
        take_reply(agent, turn, item)
    elif item.type == "reasoning":
        turn.thoughts += (
            [block.text or "" for block in item.summary] if isinstance(item.summary, list) else []
        )
    else:
        arguments = next((v for v in (item.arguments, item.input, item.action) if v is not None), None)
        agent.call(item.call_id or item.id, item.name or (item.type or "").removesuffix("_call"), arguments)


def take_output(agent: Agent, ns: int, item: Item, has_failed: bool = False) -> None:
    agent.answer(item.call_id or item.id, ns, result_text(item.output or item.tools), has_failed)


def take_results(agent: Agent, ns: int, message: Message) -> bool:
    """Answer calls from the `tool_result` blocks of a user message. False if it has none."""
    results = [block for block in message.blocks() if block.type == "tool_result"]
    for block in results:
        agent.answer(
            block.tool_use_id, ns, without_reminders(result_text(block.content)), bool(block.is_error)
        )
    return bool(results)


def result_text(content: Any) -> str:
    """A result as its text if it is nothing else, and otherwise as JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(map(_is_text, content)) and content:
        return "\n".join(block["text"] for block in content)
    return as_json(content)


def _is_text(block: Any) -> bool:
    is_block = isinstance(block, dict) and (block.get("type") in _TEXT_TYPES or len(block) == 1)
    return is_block and isinstance(block.get("text"), str)
