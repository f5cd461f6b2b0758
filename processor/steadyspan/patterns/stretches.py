"""Stretches: attempts that were the same in a stated way. Every alarm rests on one."""

from collections.abc import Callable
from copy import copy
from operator import mul, sub
from typing import Final, NamedTuple, Self

from msgspec import Struct

from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import Monitor, Position, Progress, Rules, Team

MAX_STRETCHES: Final = 32  # For one agent.
_STRETCH_BYTES: Final = 700  # Its Python objects, as measured.
_WARNS_AT: Final = 0.65  # The share of what `unstable` takes at which the energy reaches 9.


class Words(NamedTuple):
    evidence: str
    suggestion: str
    nudge: str  # For the model.
    error_type: str


class Costs(NamedTuple):
    """How many attempts one step of progress cancels, for each kind of `Progress`.

    The costs between two attempts are added up and rounded down, so a little progress is free.
    """

    results: float = 1
    changes: float = 1
    rewrites: float = 1
    messages: float = 1
    replies: float = 0


UNMOVED: Final = Costs(0, 0, 0, 0)  # For a stretch that no progress cancels.


class Rule(Struct, frozen=True, eq=False):
    """One way in which attempts can be the same, and how many of them make an agent unstable."""

    pattern: str
    explain: "Callable[[Stretch, History], Words]"
    attempts: int = 0  # With none, the rule is a weak signal: it warns at once, and has no energy.
    turns: int = 0  # That the attempts must span.
    costs: Costs = Costs()
    ends_after: int = 3  # Steps of progress since the last attempt, after which the agent has gone on.
    is_limit: bool = False  # The user has set it, so it is `unstable` whatever the energy.
    lasts: int = 40  # Turns since the last attempt. Without another in the last of them, it is forgotten.
    is_ended_by: "Callable[[Stretch, Step, int], bool] | None" = None  # One step, with its signals.


class Stretch(Struct, gc=False):
    """It holds names, hashes and counts, and no text."""

    rule: Rule
    tool: str | None
    span_id: int  # This and the next three are of its onset.
    turn: int
    tokens_before: int
    first_round: int
    last_round: int = -1  # This and the next four are of its last attempt.
    last_turn: int = 0
    tokens: int = 0
    progress: Progress = Progress()
    call: int = 0
    count: int = 0  # Of its steps.
    score: float = 0  # Its attempts, less those that progress has cancelled.
    energy: float = 0
    seconds: float = 0  # Of waiting.
    cause: str | None = None
    fingerprint: int = 0

    def has_lapsed(self, now: int) -> bool:
        """Whether its rule's time has run out by the round `now`."""
        return now >= self.last_round + self.rule.lasts

    def rate(self) -> None:
        """Set its energy: 0 for one attempt, 9 at two thirds of what its rule takes, and 10 at all of it."""
        rule = self.rule
        if rule.attempts and self.score > 1:
            share = min(self.score / rule.attempts, (self.last_round - self.first_round + 1) / rule.turns)
            if share < _WARNS_AT:
                self.energy = 9 * share / _WARNS_AT
            else:
                self.energy = 10 * share if share >= 1 else 9 + (share - _WARNS_AT) / (1 - _WARNS_AT)


class History(Monitor):
    """An agent's measurements, and its latest stretches."""

    __slots__ = ("_room", "lapsed", "stretches", "trouble")

    def __init__(self, agent: str | None, rules: Rules, team: Team) -> None:
        Monitor.__init__(self, agent, rules, team)
        self.stretches: dict[tuple[Rule, object], Stretch] = {}  # The one with the latest attempt is last.
        self.trouble: Stretch | None = None  # The one that makes it `warning` or `unstable` now.
        self.lapsed: Stretch | None = None  # The last trouble that only time ended.
        self._room = 0

    def attempt(
        self,
        rule: Rule,
        key: object = None,
        *,
        weight: float = 1,
        costs: Costs | None = None,
        onset: Position | None = None,
    ) -> Stretch:
        """Add the last step to the stretch of attempts that share `key`, or begin one.

        The calls that one turn asks for together are one attempt. A new stretch dates from `onset`, if given.
        """
        readings, progress = self.readings, self.progress()
        stretch, now = self.stretches.pop((rule, key), None), readings.round
        if stretch is not None:
            cancelled = int(sum(map(mul, costs or rule.costs, map(sub, progress, stretch.progress))))
            is_broken = rule.attempts and cancelled >= min(stretch.score, rule.attempts)
            if is_broken or now > stretch.last_round + rule.lasts:
                stretch = None
            else:
                stretch.score += weight * (now > stretch.last_round) - cancelled
        if stretch is None:
            at = onset or readings.here
            tool, first_round = self.tools.get(at.tool), now - (readings.turns - at.turn)
            stretch = Stretch(
                rule, tool, at.span_id, at.turn or 1, at.tokens_before, first_round, score=weight
            )
            self._make_room()
        self.stretches[rule, key] = stretch
        stretch.count += 1
        stretch.last_round, stretch.last_turn, stretch.call = now, readings.turns, readings.call
        stretch.progress, stretch.tokens, stretch.energy = progress, readings.input + readings.output, 0
        stretch.rate()
        return stretch

    def end(self, rule: Rule) -> None:
        """End the rule's stretches of the last call, which has now had another outcome."""
        call = self.readings.call
        for key in [key for key, one in self.stretches.items() if one.rule is rule and one.call == call]:
            del self.stretches[key]

    def has_gone_on(self, stretch: Stretch) -> bool:
        """A step counts only if it is of a kind that would cancel an attempt."""
        rule, steps = stretch.rule, map(sub, self.progress(), stretch.progress)
        return sum(map(mul, map(bool, rule.costs), steps)) >= rule.ends_after

    def has_recovered(self) -> bool:
        return not self.readings.state and (self.lapsed is None or self.has_gone_on(self.lapsed))

    def _make_room(self) -> None:
        if len(self.stretches) >= MAX_STRETCHES:
            del self.stretches[next(iter(self.stretches))]
        elif len(self.stretches) == self._room:
            self._room += 1
            self.hold(_STRETCH_BYTES)

    def fork(self, team: Team) -> Self:
        twin = super().fork(team)
        twin.stretches = {key: copy(stretch) for key, stretch in self.stretches.items()}
        twin.trouble, twin.lapsed, twin._room = copy(self.trouble), copy(self.lapsed), self._room
        return twin
