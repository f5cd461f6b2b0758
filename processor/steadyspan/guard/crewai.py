"""Stops, nudges and decimates CrewAI agents. Needs the `crewai` extra."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Final

from crewai.events import crewai_event_bus
from crewai.events.types.llm_events import LLMCallCompletedEvent, LLMCallFailedEvent
from crewai.hooks.dispatch import HookAborted, InterceptionPoint, get_scoped_hooks, scoped_hooks
from crewai.types.usage_metrics import UsageMetrics

from steadyspan.dialects.nudges import is_nudge
from steadyspan.guard.guard import Guard, Listener, Tripped, checked_listener
from steadyspan.guard.watch import Watch, shortened
from steadyspan.locks import SafeLock
from steadyspan.settings import Settings, settings_from
from steadyspan.verdict import Verdict

_TOOL_ERRORS: Final = ("Error executing tool", "I encountered an error")
# CrewAI passes Bedrock's usage on unread. It means the same as Anthropic's, which CrewAI does read.
_BEDROCK_COUNTS: Final = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheWriteInputTokens": "cache_creation_input_tokens",
}
_EVENT_WAIT_SECONDS: Final = 2.0
_active: ContextVar["_Hooks | None"] = ContextVar("steadyspan.crewai", default=None)


@contextmanager
def guarded(
    settings: Settings | None = None,
    *,
    on_trip: Listener | None = None,
    on_warning: Listener | None = None,
    nudge: bool = False,
    history_budget: int | None = None,
    **keywords: Any,
) -> Iterator[Watch]:
    """Guard the crews and agents that are kicked off in this block, and no others.

    One that trips raises `Tripped` in place of its next model call, unless `on_trip` is given. With `nudge`,
    an agent that is not stable is told so. With `history_budget`, its messages are decimated before each
    call. The block's value has the `verdict`. Other keywords are those of `Settings`.

    An agent goes by its role. Each crew and each `async_execution` task is judged apart, and all share the
    budgets.
    """
    hooks = _Hooks(settings_from(settings, keywords), on_trip, on_warning, nudge, history_budget)
    scope = {point: get_scoped_hooks(point) for point in InterceptionPoint}
    scope[InterceptionPoint.PRE_MODEL_CALL].append(partial(hooks.run, hooks.before_model))
    scope[InterceptionPoint.PRE_TOOL_CALL].append(partial(hooks.run, hooks.before_tool))
    scope[InterceptionPoint.POST_TOOL_CALL].append(partial(hooks.run, hooks.after_tool))
    crewai_event_bus.on(LLMCallCompletedEvent)(_on_event)  # A set, so it is added once.
    crewai_event_bus.on(LLMCallFailedEvent)(_on_event)
    token = _active.set(hooks)
    try:
        with scoped_hooks(scope):
            yield hooks.watch
    finally:
        _active.reset(token)
        hooks.catch_up()


class _Stop(Tripped, HookAborted):  # type: ignore[misc]
    """CrewAI retries an agent after any exception but its own `HookAborted`."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.reason = verdict.pattern


def _on_event(source: Any, event: Any) -> None:
    """The bus calls this on a thread of its own, in a copy of the caller's context."""
    if hooks := _active.get():
        hooks.events.append((source, event))


class _Hooks:
    """Only CrewAI's events carry usage, and only its hooks can stop a run, so the hooks read the events."""

    def __init__(
        self,
        settings: Settings,
        on_trip: Listener | None,
        on_warning: Listener | None,
        nudge: bool,
        history_budget: int | None,
    ) -> None:
        self.watch = Watch(
            settings, self._deferred("on_trip", on_trip), self._deferred("on_warning", on_warning)
        )
        self.events: deque[tuple[Any, Any]] = deque()  # Each with the LLM that it is from.
        self._news: list[tuple[Listener, Verdict]] = []
        self._nudge, self._history_budget = nudge, history_budget
        self._guards: dict[str | None, Guard] = {}  # By task id.
        self._asked_at: dict[str | None, float] = {}  # When each task's model call began.
        self._awaited = 0  # Model calls whose events have not been read.
        self._lock = SafeLock()

    def run(self, hook: Callable[[Any], None], context: Any) -> None:
        try:
            self.catch_up()
            hook(context)
            self._tell()
        except Tripped as tripped:
            raise _Stop(tripped.verdict) from None
        except Exception as error:
            # CrewAI would ignore it, and the crew would run on unguarded.
            raise HookAborted(f"the guard failed: {error}") from error

    def catch_up(self) -> None:
        if len(self.events) < self._awaited:
            crewai_event_bus.flush(_EVENT_WAIT_SECONDS)
        with self._lock:
            while self.events:
                self._awaited = max(0, self._awaited - 1)
                self._record(*self.events.popleft())
        self._tell()

    def before_model(self, context: Any) -> None:
        self.watch.check()
        guard = self._guard(context)
        with self._lock:
            self._awaited += 1
            self._asked_at[_task_id(context)] = time.monotonic()
            if context.executor is None:
                return  # A call outside an agent's loop, whose messages are not a history.
            if not context.iterations:
                guard.new_invocation()
            history = [message for message in context.messages if not _is_nudge(message)]
            context.messages[:] = shortened(history, self._history_budget)
            if self._nudge and (advice := guard.nudge(_role(context))):
                context.messages.append({"role": "user", "content": advice})

    def before_tool(self, context: Any) -> None:
        self.watch.check()

    def after_tool(self, context: Any) -> None:
        result = context.tool_result
        failed = isinstance(result, str) and result.lstrip().startswith(_TOOL_ERRORS)
        guard = self._guard(context)
        guard.record_tool(context.tool_name, context.tool_input, result, error=failed, agent=_role(context))

    def _deferred(self, name: str, listener: Listener | None) -> Listener | None:
        """Steps are recorded under the lock, and a listener must not run under it."""
        checked = checked_listener(name, listener)
        return None if checked is None else lambda verdict: self._news.append((checked, verdict))

    def _tell(self) -> None:
        with self._lock:
            news, self._news = self._news, []
        for listener, verdict in news:
            listener(verdict)

    def _guard(self, context: Any) -> Guard:
        """Each crew has its own, and so has each task that runs beside the others."""
        task, crew, task_id = context.task, context.crew, _task_id(context)
        guard = self.watch.guard((crew and crew.id, task and task.async_execution and task_id))
        self._guards[task_id] = guard
        return guard

    def _record(self, llm: Any, event: Any) -> None:
        guard = self._guards.get(event.task_id) or self.watch.guard((None, None))
        now = time.monotonic()
        duration = now - self._asked_at.pop(event.task_id, now)
        if isinstance(event, LLMCallFailedEvent):
            guard.record_turn(error=event.error or True, agent=event.agent_role, duration=duration)
            return
        counts = {_BEDROCK_COUNTS.get(key, key): count for key, count in (event.usage or {}).items()}
        usage = UsageMetrics.from_provider_dict(counts) or UsageMetrics()
        # Of the Responses API, CrewAI passes on only the status, which a content filter can also cause.
        limit = getattr(llm, "max_completion_tokens", None) or getattr(llm, "max_tokens", None)
        is_cut = event.finish_reason == "incomplete" and limit and usage.completion_tokens >= limit
        guard.record_turn(
            usage.prompt_tokens,
            usage.completion_tokens,
            event.response if isinstance(event.response, str) else "",
            agent=event.agent_role,
            model=event.model,
            provider=getattr(llm, "provider", None),
            cache_read_tokens=usage.cached_prompt_tokens,
            cache_write_tokens=usage.cache_creation_tokens,
            finish_reason="length" if is_cut else event.finish_reason,
            messages=[event.messages] if isinstance(event.messages, str) else event.messages,
            duration=duration,
        )


def _is_nudge(message: dict[str, Any]) -> bool:
    return message.get("role") == "user" and is_nudge(message.get("content"))


def _task_id(context: Any) -> str | None:
    return str(context.task.id) if context.task else None


def _role(context: Any) -> str | None:
    return getattr(context.agent, "role", None)
