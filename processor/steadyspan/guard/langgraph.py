"""Stops, nudges and decimates LangGraph agents. Needs the `langgraph` extra."""

import fnmatch
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import Any, Final, TypeVar
from uuid import UUID

from langchain.agents.middleware import AgentMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import ensure_config
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from steadyspan.dialects.messages import first_of
from steadyspan.guard.guard import Guard, Listener, checked_listener
from steadyspan.guard.thinking import has_signed_thinking
from steadyspan.guard.watch import Shortlist, Watch, shortened
from steadyspan.settings import Settings, settings_from

_Graph = TypeVar("_Graph")
_NUDGE: Final = "steadyspan_nudge"
_STOP_KEYS: Final = ("reason", "finish_reason", "stop_reason", "stopReason", "done_reason")


def guarded(graph: _Graph, settings: Settings | None = None, **keywords: Any) -> _Graph:
    """A copy of a compiled graph that raises `Tripped` when it is stuck. Keywords are `GuardCallback`'s.

    It works with `invoke`, `stream` and their async forms. When streaming, have the model report its tokens
    (`stream_usage=True` for OpenAI). An agent goes by its `create_agent` name, or else by its node's path.
    Tasks that `Send` starts together are judged apart, and share the budgets.
    """
    if not hasattr(graph, "with_config"):
        raise TypeError(
            f"guarded() takes a compiled graph, not {type(graph).__name__}: call .compile() first"
        )
    copy: _Graph = graph.with_config(callbacks=[GuardCallback(settings, **keywords)])
    return copy


def steer(messages: Iterable[Any], *, nudge: bool = True, history_budget: int | None = None) -> list[Any]:
    """The prompt for a model call in a node: decimated to `history_budget`, then with any nudge added.

    If the messages that must stay exceed the budget, just those are sent.
    """
    scope = _current_scope()
    if scope is None and nudge:
        raise LookupError("a nudge needs a guard: run the graph as guarded(graph), or pass nudge=False")
    candidates = scope.shortlisted(messages, history_budget) if scope else _with_past_nudges(messages)
    prompt = shortened(candidates, history_budget)
    if nudge and scope and (advice := scope.nudge()):
        prompt.append(HumanMessage(advice, response_metadata={_NUDGE: advice}))
    return prompt


def _with_past_nudges(messages: Iterable[Any]) -> Iterator[Any]:
    """Signed thinking is refused unless the nudge that it answered is still before it."""
    for message in messages:
        if isinstance(message, AIMessage) and (advice := message.response_metadata.get(_NUDGE)):
            yield HumanMessage(advice)
        yield message


class Steering(AgentMiddleware):  # type: ignore[misc]
    """Middleware for `create_agent` that applies `steer` to each prompt. The graph's state stays whole.

    `history_budget` leaves out the system prompt and the tools' schemas.
    """

    def __init__(self, *, nudge: bool = True, history_budget: int | None = None) -> None:
        super().__init__()
        self._nudge, self._history_budget = nudge, history_budget

    def wrap_model_call(self, request: Any, handler: Callable[[Any], Any]) -> Any:
        prompt = steer(request.messages, nudge=self._nudge, history_budget=self._history_budget)
        return handler(request.override(messages=prompt))

    async def awrap_model_call(self, request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
        return await self.wrap_model_call(request, handler)


class _Scope:
    """One open run of LangChain's: a graph, a node, a model call, a tool call or a chain between them."""

    def __init__(
        self, parent: "_Scope | None", watch: Watch, metadata: dict[str, Any], is_node: bool
    ) -> None:
        self.watch, self.parent, self.started = watch, parent, time.monotonic()
        self.open: set[UUID] = parent.open if parent else set()  # Of the whole run.
        self.shortlists: dict[Any, Shortlist] = parent.shortlists if parent else {}  # Likewise.
        self.node: _Scope | None = self if is_node else parent and parent.node
        self.branch: tuple[Any, ...] = parent.branch if parent else ()
        # Tasks that `Send` starts together are instances side by side. The first stays in its graph's branch.
        match metadata.get("langgraph_path"):
            case ["__pregel_push", int(index), *_] if is_node and index:
                self.branch += (metadata.get("langgraph_node"), index)
        tasks = metadata.get("langgraph_checkpoint_ns", "").split("|")
        nodes = "/".join(task.partition(":")[0] for task in tasks if ":" in task)
        self.agent: str | None = metadata.get("lc_agent_name") or nodes or None
        self.caller: tuple[Guard, str | None] | None = (
            None  # Who made the last model call in this node or graph.
        )
        self.call: dict[str, Any] = {}

    def nudge(self) -> str | None:
        return self.watch.guard(self.branch).nudge(self.agent)

    def shortlisted(self, messages: Iterable[Any], budget: int | None) -> Iterable[Any]:
        last = self.shortlists.get(key := (self.branch, self.agent), Shortlist())
        shortlist = self.shortlists[key] = last.after(messages, budget, _with_past_nudges)
        return shortlist.messages

    def record_reply(self, response: Any) -> None:
        generation = next((first for group in response.generations for first in group), None)
        message = getattr(generation, "message", None)
        for last in self.call["messages"][-1:]:
            advice = getattr(last, "response_metadata", {}).get(_NUDGE)
            if advice and message and has_signed_thinking(message):
                message.response_metadata[_NUDGE] = advice
        self.record_turn(**_reply(generation, response.llm_output or {}))

    def record_turn(self, **reply: Any) -> None:
        guard, node = self.watch.guard(self.branch), self.node or self
        graph = node.parent or node
        if graph.caller is None:
            guard.new_invocation()
        graph.caller = node.caller = guard, self.agent
        guard.record_turn(agent=self.agent, duration=time.monotonic() - self.started, **self.call | reply)

    def record_tool(self, **outcome: Any) -> None:
        above = self
        while above.caller is None and above.parent:
            above = above.parent
        guard, agent = above.caller or (self.watch.guard(self.branch), self.agent)
        guard.record_tool(**self.call, **outcome, agent=agent, duration=time.monotonic() - self.started)


class GuardCallback(BaseCallbackHandler):  # type: ignore[misc]
    """Gives each run of a graph its own guard. One handler serves any number of runs, threads and tasks.

    A run that trips raises `Tripped` before its next node, model call or tool call, unless `on_trip` is
    given. `on_finish(verdict)` is called as each run ends. Other keywords are those of `Settings`.
    """

    raise_error = True
    run_inline = True

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        on_trip: Listener | None = None,
        on_warning: Listener | None = None,
        on_finish: Listener | None = None,
        **keywords: Any,
    ) -> None:
        self._settings = settings_from(settings, keywords)
        self._listeners = checked_listener("on_trip", on_trip), checked_listener("on_warning", on_warning)
        self._on_finish = checked_listener("on_finish", on_finish)
        self.scopes: dict[UUID, _Scope] = {}

    def on_chain_start(self, serialized: Any, inputs: Any, **run: Any) -> None:
        self._open(run, is_node=any(tag.startswith("graph:step:") for tag in run.get("tags") or ()))

    def on_chat_model_start(self, serialized: Any, messages: list[list[Any]], **run: Any) -> None:
        about = run.get("metadata") or {}
        self._open(
            run, messages=messages[0], model=about.get("ls_model_name"), provider=about.get("ls_provider")
        )

    def on_llm_start(self, serialized: Any, prompts: list[str], **run: Any) -> None:
        self.on_chat_model_start(serialized, [prompts[:1]], **run)

    def on_tool_start(self, serialized: Any, input_str: str, **run: Any) -> None:
        name = (serialized or {}).get("name") or run.get("name") or "tool"
        self._open(run, name=name, arguments=input_str if run.get("inputs") is None else run["inputs"])

    def on_llm_end(self, response: Any, **run: Any) -> None:
        self._close(run, lambda scope: scope.record_reply(response))

    def on_llm_error(self, error: BaseException, **run: Any) -> None:
        self._close(run, lambda scope: scope.record_turn(error=error) if _is_failure(error) else None)

    def on_tool_end(self, output: Any, **run: Any) -> None:
        self._close(run, lambda scope: scope.record_tool(result=_result(output)))

    def on_tool_error(self, error: BaseException, **run: Any) -> None:
        self._close(run, lambda scope: scope.record_tool(error=error) if _is_failure(error) else None)

    def on_chain_end(self, outputs: Any, **run: Any) -> None:
        self._close(run)

    on_retriever_start = on_chain_start
    on_chain_error = on_retriever_end = on_retriever_error = on_chain_end

    def _open(self, run: dict[str, Any], *, is_node: bool = False, **call: Any) -> None:
        parent = self.scopes.get(run.get("parent_run_id"))  # type: ignore[arg-type]
        watch = parent.watch if parent else Watch(self._settings, *self._listeners)
        if is_node or call:
            watch.check()
        scope = self.scopes[run["run_id"]] = _Scope(parent, watch, run.get("metadata") or {}, is_node)
        scope.call = call
        scope.open.add(run["run_id"])

    def _close(self, run: dict[str, Any], record: Callable[[_Scope], object] | None = None) -> None:
        if (scope := self.scopes.pop(run["run_id"], None)) is None:
            return
        scope.open.discard(run["run_id"])
        if record:
            record(scope)
        if scope.parent is None:
            for cancelled in list(scope.open):
                self.scopes.pop(cancelled, None)
            if self._on_finish:
                self._on_finish(scope.watch.verdict)


def _current_scope() -> _Scope | None:
    manager = ensure_config().get("callbacks")
    for handler in getattr(manager, "handlers", ()):
        if isinstance(handler, GuardCallback) and (scope := handler.scopes.get(manager.parent_run_id)):
            return scope
    return None


def _is_failure(error: BaseException) -> bool:
    """A pause, a handoff or a cancelled task is not one."""
    return isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)


def _reply(generation: Any, output: dict[str, Any]) -> dict[str, Any]:
    message = getattr(generation, "message", None)
    usage, totals = getattr(message, "usage_metadata", None) or {}, output.get("token_usage") or {}
    details = usage.get("input_token_details") or {}
    about = {
        **(getattr(generation, "generation_info", None) or {}),
        **getattr(message, "response_metadata", {}),
    }
    reason = first_of(about.get("incomplete_details") or about, _STOP_KEYS)

    def cached(pattern: str) -> int:
        return sum(details[key] or 0 for key in fnmatch.filter(details, pattern))

    # OpenAI's counts begin with the service tier, and Claude's writes are split by how long they last.
    return {
        "input_tokens": usage.get("input_tokens", totals.get("prompt_tokens")),
        "output_tokens": usage.get("output_tokens", totals.get("completion_tokens")),
        "cache_read_tokens": cached("*cache_read"),
        "cache_write_tokens": cached("*cache_creation") or cached("ephemeral_*"),
        "text": message.content if message else generation and generation.text,
        "finish_reason": reason if isinstance(reason, str) else None,
    }


def _result(output: Any) -> Any:
    """A tool that updates the graph's state answers the model with the last message of its update."""
    if isinstance(output, Command) and isinstance(output.update, dict):
        messages = output.update.get("messages")
        return messages[-1] if isinstance(messages, list) and messages else output.update
    return output
