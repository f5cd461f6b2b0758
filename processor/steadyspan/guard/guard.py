"""The in-loop guard."""

import inspect
import os
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import Any, Final, ParamSpec, Self, TypeAlias, TypeVar, cast

import msgspec

from steadyspan.dialects.dialect import MAX_TOKENS, short_name
from steadyspan.dialects.history import Message
from steadyspan.dialects.step import Step
from steadyspan.guard import steps
from steadyspan.guard.speakers import Speakers
from steadyspan.guard.steps import Content, Failure
from steadyspan.kernels.stability import Readings, new_team, plain_turn, rule_book
from steadyspan.locks import SafeLock
from steadyspan.metrics.prices import Prices
from steadyspan.patterns.diagnose import Finding, diagnose
from steadyspan.runs import sequence
from steadyspan.settings import Settings, SettingsError, settings_from
from steadyspan.verdict import STATES, State, Usage, Verdict

Listener: TypeAlias = Callable[[Verdict], object]
_Entered: TypeAlias = "tuple[Guard, _Entered] | None"
_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_UNSTABLE: Final = 2
_MAX_UNHEARD: Final = 64
_MAX_NUDGES: Final = 256
_NUMBERS: Final = (float, int)
_entered: ContextVar[_Entered] = ContextVar("steadyspan.guard", default=None)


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
        self.team = new_team(settings.token_budget)
        self.prices = Prices(settings) if settings.cost_budget else None
        self.dollars = 0.0
        self._locks: dict[int, SafeLock] = {}
        self.nudges: deque[str] = deque(maxlen=_MAX_NUDGES)
        # No step may import: a child that is forked meanwhile would hang on the module's lock.
        steps.standard()
        if self.prices:
            self.prices.of("loads the price list", Usage(input_tokens=1))

    @property
    def lock(self) -> SafeLock:
        """One for each process, as a forked child lacks the thread that may have held its parent's."""
        return self._locks.get(process := os.getpid()) or self._locks.setdefault(process, SafeLock())

    def issue(self, finding: Finding) -> str:
        """Remember a nudge, which may come back in a prompt and must not pass for news from the user."""
        self.nudges.append(finding.words.nudge)
        return finding.words.nudge

    def pay(self, step: Step) -> bool:
        """Count a turn against the cost budget, and return whether it could be priced."""
        if self.prices is None or not (step.input_tokens or step.output_tokens):
            return True
        cost = self.prices.of(step.model, Usage.of(step), step.provider)
        self.dollars += cost or 0
        if self.is_overspent():
            self.team.token_budget = 0  # The kernel knows only tokens.
        return cost is not None

    def is_overspent(self) -> bool:
        return self.settings.cost_budget is not None and self.dollars > self.settings.cost_budget

    def tell(self, state: int, news: Verdict | None) -> State:
        """Pass on a step's news. Listeners may wait for other threads, so the lock must not be held."""
        if news is not None:
            if (listener := self.on_trip if state == _UNSTABLE else self.on_warning) is None:
                raise Tripped(news)
            listener(news)
        return STATES[state]

    def explained(self, verdict: Verdict) -> Verdict:
        if verdict.pattern != "budget_exhaustion" or not self.is_overspent():
            return verdict
        evidence = f"The budget of ${self.settings.cost_budget:,.4g} ran out with ${self.dollars:,.4g} spent."
        return msgspec.structs.replace(verdict, evidence=evidence)


class Guard:
    """Judges one run from inside its loop, with no tracing. Keywords are those of `Settings`.

    Every step that leaves an agent unstable raises `Tripped`. With `on_trip`, nothing is raised, and
    `on_trip(verdict)` is called as the agent becomes unstable. `on_warning` is called likewise.
    Threads may share a guard.
    """

    __slots__ = ("_at", "_new_invocation", "_quick", "_speakers", "_tree", "_unheard")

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
        rules = rule_book(tree.settings)
        self._speakers = Speakers(rules, sequence.Sequence(None, rules[None], tree.team))
        self._unheard: tuple[tuple[str | None, Message], ...] = ()  # With the agent that each is for.
        self._new_invocation = False
        self._at: float | None = None  # Of the last step, if the caller gave it.
        self._quick: Readings | None = None
        self._refresh()

    def record_user(self, text: Content, *, agent: str | None = None, at: float | None = None) -> None:
        """Note the task or a later user message, for `agent` or else for whoever takes the next turn."""
        agent, _ = _who_and_when(agent, at)
        message = steps.message("user", text)
        with self._tree.lock:
            self._unheard = (*self._unheard[-_MAX_UNHEARD:], (agent, message))
            self._quick = None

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
    ) -> State:
        """Record a model call, and return the agent's state after it.

        `text` is the reply. `messages` is the prompt, from which new user messages and tool results are
        taken, in place of `record_user` and `record_tool`. `at` is when the call ended, in seconds.
        """
        if (
            (readings := self._quick) is not None
            and text is None
            and cache_write_tokens is None
            and finish_reason is messages is error is None
            and not compacted
            and (agent is None or agent == self._speakers.sequence.agent)
            and (at is None or (type(at) in _NUMBERS and 0 <= at < steps.MAX_SECONDS))
            and (model is None or type(model) is str)
            and (provider is None or type(provider) is str)
            and type(input_tokens) is int
            and type(output_tokens) is int
            and type(cached := cache_read_tokens or 0) is int
            and 0 <= input_tokens | output_tokens | cached <= MAX_TOKENS
        ):
            # One kernel call, which is atomic and so needs no lock.
            self._at = at
            is_troubled = plain_turn(readings, 0, input_tokens, output_tokens, cached)
            return self._tree.tell(*self._react(0)) if is_troubled else "stable"

        agent, at = _who_and_when(agent, at)
        tokens = {
            "input_tokens": input_tokens,
            "output_tokens": output_tokens,
            "cache_read_tokens": cache_read_tokens,
            "cache_write_tokens": cache_write_tokens,
        }
        prompt = [] if messages is None else steps.newest(messages)
        speakers, now = self._speakers, time.time()
        with self._tree.lock:
            listeners = (None, agent or speakers.sequence.agent)
            prompt += [message for listener, message in self._unheard if listener in listeners]
            prompt = [message for message in prompt if message.get("content") not in self._tree.nudges]
            step = steps.model_step(tokens, model, provider, prompt, text, finish_reason, error, compacted)
            self._unheard = tuple([item for item in self._unheard if item[0] not in listeners])
            is_priced = self._tree.pay(step)
            last_at = now if self._at is None else self._at
            speakers.before_turn(agent, step, last_at, new_invocation=self._new_invocation)
            self._at, self._new_invocation = at, False
            before = speakers.sequence.readings.state
            end = now if at is None else at
            speakers.sequence.model_step(step, 0, end, end)
            outcome = self._react(before)
        state = self._tree.tell(*outcome)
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

        `error` is True, a message or the exception. `at` is when the call ended, `duration` seconds after
        it began.
        """
        agent, at = _who_and_when(agent, at)
        step, speakers, now = steps.tool_step(name, arguments, result, error), self._speakers, time.time()
        end = now if at is None else at
        start = end - steps.checked_seconds("duration", duration)
        with self._tree.lock:
            speakers.before_tool(agent, now if self._at is None else self._at)
            self._at = at
            before = speakers.sequence.readings.state
            speakers.sequence.tool_step(step, 0, start, end)
            outcome = self._react(before)
        return self._tree.tell(*outcome)

    def new_invocation(self) -> None:
        """Say that the next turn begins a new invocation, which on a new task gets a fresh history."""
        self._new_invocation, self._quick = True, None

    def nudge(self, agent: str | None = None) -> str | None:
        """A sentence for the model of `agent`, or of the last to take a step. None if it is stable."""
        with self._tree.lock:
            found = self._speakers.of(short_name(agent))
            return self._tree.issue(diagnose(found)) if found and found.readings.state else None

    def fork(self) -> Self:
        """A branch with this guard's history, callbacks and budgets. Only the budgets stay shared."""
        twin = object.__new__(type(self))
        twin._tree = self._tree
        with self._tree.lock:
            twin._speakers = self._speakers.fork()
            twin._unheard, twin._new_invocation, twin._at = self._unheard, self._new_invocation, self._at
            twin._quick = None if self._quick is None else twin._speakers.sequence.readings
        return twin

    @property
    def verdict(self) -> Verdict:
        """The worst state reached on this guard's path, with its explanation and the path's totals."""
        with self._tree.lock:
            return self._tree.explained(self._speakers.verdict())

    @property
    def state(self) -> State:
        """The state, now, of the agent that took the last step."""
        return STATES[self._speakers.sequence.readings.state]

    @property
    def tokens_spent(self) -> int:
        """By this guard and all that share its budget."""
        return self._tree.team.tokens

    @property
    def dollars_spent(self) -> float | None:
        """Likewise, or None if there is no `cost_budget`."""
        return self._tree.dollars if self._tree.prices else None

    def _react(self, before: int) -> tuple[int, Verdict | None]:
        """The state after a step, and the verdict to raise or to give a listener, if any."""
        tree = self._tree
        with tree.lock:
            self._refresh()
            if state := self._speakers.sequence.readings.state:
                finding = self._speakers.note_trouble()
                tree.issue(finding)
                listener = tree.on_trip if state == _UNSTABLE else tree.on_warning
                if state > before if listener else state == _UNSTABLE:
                    return state, tree.explained(self._speakers.verdict(finding))
        return state, None

    def _refresh(self) -> None:
        """`_quick` is the kernel's state while a turn without text needs nothing else done."""
        readings = self._speakers.sequence.readings
        is_busy = readings.state or self._unheard or self._new_invocation or self._tree.prices
        self._quick = None if is_busy else readings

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


def _who_and_when(agent: str | None, at: float | None) -> tuple[str | None, float | None]:
    return (
        None if agent is None else short_name(steps.checked_name("agent", agent)),
        None if at is None else steps.checked_seconds("at", at),
    )
