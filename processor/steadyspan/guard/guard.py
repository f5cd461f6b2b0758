"""The in-loop guard."""

import inspect
import os
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, Final, ParamSpec, Self, TypeAlias, TypeVar, cast
from weakref import WeakSet

import msgspec

from steadyspan.dialects.dialect import count_cache
from steadyspan.dialects.history import Message
from steadyspan.dialects.names import short_name
from steadyspan.dialects.step import MODEL, Step
from steadyspan.guard import steps
from steadyspan.guard.steps import Content, Failure, checked_count, checked_name, checked_ns
from steadyspan.kernels.stability import Meter, Team, rule_book
from steadyspan.locks import SafeLock
from steadyspan.metrics.prices import Prices
from steadyspan.patterns.diagnose import Finding, diagnose
from steadyspan.runs import sequence
from steadyspan.runs.report import Usage
from steadyspan.runs.untraced import UntracedRun
from steadyspan.settings import Settings, SettingsError, settings_from
from steadyspan.verdict import STATES, State, Verdict

Listener: TypeAlias = Callable[[Verdict], object]
_Entered: TypeAlias = "tuple[Guard, _Entered] | None"
_Unread: TypeAlias = tuple[tuple[str | None, Message], ...]  # Each with the agent that it is for.
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_UNSTABLE: Final = 2
_MAX_UNREAD: Final = 64
_entered: ContextVar[_Entered] = ContextVar("steadyspan.guard", default=None)
_trees: "WeakSet[_Tree]" = WeakSet()


class Tripped(Exception):
    """The agent is unstable, or its budget is spent. `verdict` says why."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __repr__(self) -> str:
        return f"Tripped({self.verdict.pattern})"


class _Tree:
    """What a guard shares with its forks."""

    def __init__(self, settings: Settings, on_trip: Listener | None, on_warning: Listener | None) -> None:
        self.settings, self.on_trip, self.on_warning = settings, on_trip, on_warning
        self.team = Team(settings, Meter())
        self.prices = Prices(settings) if settings.cost_budget else None
        self.dollars = 0.0
        self.lock = SafeLock()
        _trees.add(self)
        # No step may import: a child that is forked meanwhile would hang on the module's lock.
        self.reader = steps.standard(settings.outcomes)
        if self.prices:
            self.prices.of("loads the price list", Usage(input_tokens=1))

    def pay(self, prices: Prices, step: Step) -> bool:
        """Count a turn against the cost budget, and return whether it could be priced."""
        if not (step.input_tokens or step.output_tokens):
            return True
        cost = prices.of(step.model, Usage.of(step), step.provider)
        self.dollars += cost or 0
        if self.is_overspent():
            self.team.end_budget()  # The kernel knows only tokens.
        return cost is not None

    def is_overspent(self) -> bool:
        return self.settings.cost_budget is not None and self.dollars > self.settings.cost_budget

    def tell(self, finding: Finding, news: Verdict | None) -> State:
        """Pass on a step's news. Listeners may wait for other threads, so the lock must not be held."""
        if news is not None:
            if (listener := self.on_trip if finding.state == _UNSTABLE else self.on_warning) is None:
                raise Tripped(news)
            listener(news)
        return STATES[finding.state]

    def explained(self, verdict: Verdict) -> Verdict:
        if verdict.pattern != "budget_exhaustion" or not self.is_overspent():
            return verdict
        evidence = f"The budget of ${self.settings.cost_budget:,.4g} ran out with ${self.dollars:,.4g} spent."
        return msgspec.structs.replace(verdict, evidence=evidence)


def _after_fork() -> None:
    """A child lacks the threads that may have held its parent's locks."""
    for tree in _trees:
        tree.lock = SafeLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class Guard:
    """Judges one run from inside its loop, with no tracing. Keywords are those of `Settings`.

    Every step that leaves an agent unstable raises `Tripped`. With `on_trip`, nothing is raised, and
    `on_trip(verdict)` is called as the agent becomes unstable. `on_warning` is called likewise. Threads may
    share a guard, and listeners run on the thread that recorded the step, with no lock held. A forked process
    goes on with its own copy.

    Budgets cover all of a guard's agents and branches. A `cost_budget` needs `model` on every turn, and a
    turn that cannot be priced raises `SettingsError`.

    Each `agent` has its own history, and by default a step is that of the last agent to take one. Give
    instances of one agent that work side by side a `fork()` each.

    `with` and `async with` make a guard `Guard.current()`. As a decorator, it gives each call a new guard.
    """

    __slots__ = ("_run", "_tree", "_unread")

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        on_trip: Listener | None = None,
        on_warning: Listener | None = None,
        **keywords: Any,
    ) -> None:
        listeners = checked_listener("on_trip", on_trip), checked_listener("on_warning", on_warning)
        tree = self._tree = _Tree(settings_from(settings, keywords), *listeners)
        self._run = UntracedRun(rule_book(tree.settings), tree.team)
        self._unread: _Unread = ()

    def record_user(self, text: Content, *, agent: str | None = None, at: float | None = None) -> None:
        """Note the task or a later user message, for `agent` or else for whoever takes the next turn."""
        agent = None if agent is None else checked_name("agent", agent)
        _when(at, 0)
        message = steps.message("user", text)
        with self._tree.lock:
            self._unread = (*self._unread[-_MAX_UNREAD:], (agent, message))

    def record_turn(
        self,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        text: Content | None = None,
        *,
        agent: str | None = None,
        at: float | None = None,
        model: str | None = None,
        provider: str | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        finish_reason: str | None = None,
        messages: Sequence[Any] | None = None,
        error: Failure = None,
        compacted: bool = False,
        duration: float = 0.0,
    ) -> State:
        """Record a model call, and return the agent's state after it.

        `text` is the reply: "" if it has only tool calls, and None if it is unknown. `messages` is the
        prompt, from which new user messages and tool results are taken, in place of `record_user` and
        `record_tool`. `at` is when the call ended, `duration` seconds after it began. Times tell polling from
        a loop, and `at` is `time.time()` by default.

        `model`, `provider` and the cached tokens give the cost. `finish_reason` shows a reply that was cut at
        the length limit, and `compacted` a history that was compacted for this call.
        """
        agent = None if agent is None else checked_name("agent", agent)
        start_ns, end_ns = _when(at, duration)
        prompt, tree = None if messages is None else steps.newest(messages), self._tree
        with tree.lock:
            unread = self._unread
            if prompt or unread:
                prompt, unread = self._heard(agent, prompt or [])
            if prompt or text is not None or finish_reason is not None or error is not None or compacted:
                step = steps.model_step(tree.reader, prompt, text, finish_reason, error, compacted)
            else:
                step = Step(MODEL)
            step.input_tokens = checked_count("input_tokens", input_tokens)
            step.output_tokens = checked_count("output_tokens", output_tokens)
            if cache_read_tokens is not None or cache_write_tokens is not None:
                step.cache_read_tokens = checked_count("cache_read_tokens", cache_read_tokens)
                step.cache_write_tokens = checked_count("cache_write_tokens", cache_write_tokens)
                count_cache(step)
            if model is not None:
                step.model = checked_name("model", model)
            if provider is not None:
                step.provider = checked_name("provider", provider)
            self._unread = unread
            is_priced = tree.prices is None or tree.pay(tree.prices, step)
            finding = self._run.record(agent, step, start_ns, end_ns, messages is not None)
            news = None if finding is None else self._news(finding)
        state = "stable" if finding is None else tree.tell(finding, news)
        if not is_priced:
            wanted = f"a price for {step.model!r} in `prices`" if step.model else "`model=` on every turn"
            raise SettingsError(f"`cost_budget` cannot be kept without {wanted}")
        return state

    def record_tool(
        self,
        name: str,
        arguments: Any = None,
        result: Any = None,
        *,
        error: Failure = None,
        agent: str | None = None,
        at: float | None = None,
        duration: float = 0.0,
    ) -> State:
        """Record a tool call, and return the agent's state after it.

        Arguments and results may be text, JSON, dicts, lists or content blocks. `error` is True, a message or
        the exception, and a result that itself says that it failed needs none. `at` is when the call ended,
        `duration` seconds after it began.
        """
        agent = None if agent is None else checked_name("agent", agent)
        start_ns, end_ns = _when(at, duration)
        step = steps.tool_step(self._tree.reader, name, arguments, result, error)
        with self._tree.lock:
            if (finding := self._run.record(agent, step, start_ns, end_ns, True)) is None:
                return "stable"
            news = self._news(finding)
        return self._tree.tell(finding, news)

    def new_invocation(self) -> None:
        """Say that the next turn begins a new invocation, which on a new task gets a fresh history.

        Call it before each item, when one agent handles item after item.
        """
        self._run.new_invocation()

    def nudge(self, agent: str | None = None) -> str | None:
        """A sentence for the model of `agent`, or of the last to take a step. None if it is stable.

        Send it unchanged, as a message of its own: its ending shows that it is no news from the user. With
        Claude's thinking on, leave it in the history, as the reply is signed against it.
        """
        with self._tree.lock:
            found = self._sequence_of(short_name(agent))
            return diagnose(found).words.nudge if found and found.readings.state else None

    def fork(self) -> Self:
        """A branch with this guard's history, callbacks and budgets. Only the budgets stay shared."""
        twin = object.__new__(type(self))
        twin._tree = self._tree
        with self._tree.lock:
            twin._run, twin._unread = self._run.fork(self._tree.team), self._unread
        return twin

    @property
    def verdict(self) -> Verdict:
        """The worst state reached on this guard's path, with its explanation and the path's totals."""
        with self._tree.lock:
            return self._tree.explained(self._run.verdict())

    @property
    def state(self) -> State:
        """The state, now, of the agent that took the last step."""
        found = self._sequence_of(None)
        return STATES[found.readings.state if found else 0]

    @property
    def tokens_spent(self) -> int:
        """By this guard and all that share its budget."""
        return self._tree.team.tokens

    @property
    def dollars_spent(self) -> float | None:
        """Likewise, or None if there is no `cost_budget`."""
        return self._tree.dollars if self._tree.prices else None

    def _sequence_of(self, agent: str | None) -> sequence.Sequence | None:
        at_work = self._run.at_work
        return at_work.sequence if at_work and agent is None else self._run.sequence_of(agent)

    def _heard(self, agent: str | None, prompt: list[Message]) -> tuple[list[Message], _Unread]:
        """A prompt with the user's messages for this turn, and what is left unread."""
        readers = None, agent or (self._run.at_work and self._run.at_work.agent)
        prompt += [message for reader, message in self._unread if reader in readers]
        return prompt, tuple([item for item in self._unread if item[0] not in readers])

    def _news(self, finding: Finding) -> Verdict | None:
        """The verdict to raise or to give a listener after a step, if any."""
        tree, is_unstable = self._tree, finding.state == _UNSTABLE
        has_listener = tree.on_trip if is_unstable else tree.on_warning
        is_news = finding.state > self._run.state_before if has_listener else is_unstable
        return tree.explained(self._run.verdict(now=finding)) if is_news else None

    @staticmethod
    def current() -> "Guard":
        """The guard of the nearest `with` block or decorated function around the caller."""
        if (entered := _entered.get()) is None:
            raise LookupError("no guard is active here: use `with Guard():` or decorate with `@Guard()`")
        return entered[0]

    def __enter__(self) -> Self:
        _entered.set((self, _entered.get()))
        return self

    def __exit__(self, *_: object) -> None:
        if entered := _entered.get():
            _entered.set(entered[1])

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *_: object) -> None:
        self.__exit__()

    def __call__(self, function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
        """Run each call of `function` under a new guard like this one, which is then `Guard.current()`."""
        if (
            not callable(function)
            or inspect.isgeneratorfunction(function)
            or inspect.isasyncgenfunction(function)
        ):
            raise TypeError("a Guard decorates a function or a coroutine function; in a generator, make one")

        def fresh() -> Guard:
            return Guard(self._tree.settings, on_trip=self._tree.on_trip, on_warning=self._tree.on_warning)

        @wraps(function)
        def guarded(*arguments: _Parameters.args, **keywords: _Parameters.kwargs) -> _Result:
            with fresh():
                return function(*arguments, **keywords)

        @wraps(function)
        async def awaited(*arguments: Any, **keywords: Any) -> Any:
            with fresh():
                return await cast(Any, function)(*arguments, **keywords)

        return cast(Any, awaited) if inspect.iscoroutinefunction(function) else guarded


def checked_listener(name: str, listener: Listener | None) -> Listener | None:
    if listener is not None and (not callable(listener) or inspect.iscoroutinefunction(listener)):
        raise TypeError(f"{name} must be a plain function that takes the verdict")
    return listener


def _when(at: float | None, duration: float) -> tuple[int, int]:
    """When a step began and ended, in nanoseconds."""
    end_ns = time.time_ns() if at is None else checked_ns("at", at)
    return end_ns if duration == 0 else end_ns - checked_ns("duration", duration), end_ns
