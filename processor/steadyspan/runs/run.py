"""One run: its agents' sequences, and what they have come to. It knows nothing of the span tree."""

from bisect import bisect_left
from collections.abc import Iterator
from copy import copy
from itertools import chain
from typing import Final, Self, TypeVar

from steadyspan.attribution.candidates import Candidates
from steadyspan.dialects.step import FOLLOW_UP, MODEL, TOKENS_LOST, Step
from steadyspan.kernels.stability import AMENDS, SAW_TOKENS, RuleBook, Rules, Team, name_bytes
from steadyspan.patterns.diagnose import Finding, diagnose
from steadyspan.runs.calls import Calls
from steadyspan.runs.report import SIZE_BANDS, Model, Usage
from steadyspan.runs.sequence import CLOCK_SKEW_NS, Sequence
from steadyspan.runs.totals import MAX_NAMES, PARTIAL, Totals
from steadyspan.verdict import STATES, State, Suspect, Verdict

MAX_OPEN: Final = 1024  # Invocations at work in one run.
MAX_TREE_NODES: Final = 256  # That can still be grown from, in one search tree.

_INVOCATION_BYTES: Final = 900  # Its Python objects and its span's, as measured.

_Key = TypeVar("_Key")


class Invocation(Totals, kw_only=True):
    """An agent's work under one span."""

    agent: str | None
    span_id: int
    sequence: Sequence | None  # None once the invocation is closed.
    _announced: int = 0

    def announce(self, state: int) -> bool:
        """Note the state after a step, and return whether it has risen."""
        before, self._announced = self._announced, state
        return state > before


class Run:
    """For one thread at a time. What it holds is counted on its team's meter until `release`."""

    __slots__ = (
        "_branches", "_bytes", "_idle", "_lost_counts", "_rules", "agents", "calls", "candidates", "current",
        "end_ns", "first_agent", "has_failed_step", "invocations", "is_ambiguous", "is_partial",
        "team", "totals", "usage",
    )  # fmt: skip

    def __init__(self, rules: RuleBook, team: Team, candidates: Candidates | None) -> None:
        self.team, self.candidates = team, candidates
        self.totals, self.calls = Totals(), Calls()
        self.usage: dict[Model | None, Usage] = {}
        self.agents: dict[tuple[str | None, State, str], int] = {}  # Counts the closed invocations.
        self.invocations: dict[Invocation, None] = {}  # Those at work, oldest first.
        self.current: Sequence | None = None  # Of the invocation that began last.
        self.first_agent: str | None = None
        self.end_ns = 0
        self.is_partial = self.has_failed_step = False
        self.is_ambiguous = False  # It has shown several invocations, so a step's owner is not obvious.
        self._rules = rules
        self._idle: dict[str | None, Sequence] = {}  # Each agent's last, in case it speaks again.
        self._branches: dict[str, Sequence] = {}  # A search tree's sequences, by node.
        self._lost_counts = self._bytes = 0

    # Which sequence an invocation goes on with

    def continued(self, agent: str | None, step: Step, opened_ns: int, start_ns: int) -> Sequence | None:
        """For an invocation whose span opened at `opened_ns`, and whose first step began at `start_ns`."""
        sequence = self._idle.get(agent) if agent else None
        if sequence is None or opened_ns < sequence.idle_since_ns - CLOCK_SKEW_NS:
            return None
        # Another agent may speak between a turn and the tool call that it asked for.
        is_owed = step.kind != MODEL and sequence is not self.current and sequence.awaits_tool()
        return sequence if is_owed or sequence.is_continued_by(step, start_ns) else None

    def guessed(self, agent: str | None, step: Step, start_ns: int) -> Sequence | None:
        """For a step whose agent span is unknown: the latest sequence of its agent's name, or of any."""
        named = [sequence for sequence in self.sequences() if agent in (None, sequence.agent)]
        if at_work := next((sequence for sequence in named if not sequence.is_done), None):
            return at_work if at_work.may_hold(step, start_ns) else None
        return next((sequence for sequence in named if sequence.is_continued_by(step, start_ns)), None)

    def resumed(self, agent: str | None, step: Step, start_ns: int, is_bare: bool) -> Sequence | None:
        """For the first step of a later trace in the same conversation. `is_bare`: that step is its root."""
        sequence = self.sequence_of(agent)
        if sequence is None or is_bare:
            return sequence if sequence and sequence.is_recent(step, start_ns) else None
        # Only content can show that the user has said nothing new.
        goes_on = step.flags & FOLLOW_UP and step.user_input is None and step.output is not None
        return sequence if goes_on and start_ns >= self.end_ns - CLOCK_SKEW_NS else None

    def sequence_of(self, agent: str | None) -> Sequence | None:
        """The latest sequence of `agent`, or by default of any."""
        return next((sequence for sequence in self.sequences() if agent in (None, sequence.agent)), None)

    def sequences(self) -> Iterator[Sequence]:
        """Those that it holds, latest first."""
        at_work = (invocation.sequence for invocation in reversed(self.invocations))
        return filter(None, chain([self.current], at_work, reversed(self._idle.values())))

    # Invocations

    def begin(self, agent: str | None, span_id: int, first: Step, sequence: Sequence | None) -> Invocation:
        """Begin an invocation, which goes on with `sequence` or else starts afresh."""
        if len(self.invocations) >= MAX_OPEN:
            self.is_partial = True
            self.close(next(reversed(self.invocations)), self.end_ns)  # The newest: the rest stay whole.
        if sequence is None:
            self.is_ambiguous |= self.current is not None
            sequence = Sequence(agent, self._rules_of(agent), self.team, first)
        else:
            agent, sequence.is_done = agent or sequence.agent, False
            if self._idle.get(sequence.agent) is sequence:
                del self._idle[sequence.agent]
            if sequence is not self.current:
                sequence.resume()
        self.current, self.first_agent = sequence, self.first_agent or agent
        invocation = Invocation(agent=agent, span_id=span_id, sequence=sequence)
        self.invocations[invocation] = None
        self.hold(_INVOCATION_BYTES)
        return invocation

    def name(self, invocation: Invocation, agent: str | None) -> None:
        """Give an invocation the name that was not known when it began."""
        invocation.agent, self.first_agent = agent, self.first_agent or agent
        if invocation.sequence:
            invocation.sequence.rename(agent, self._rules_of(agent))

    def _rules_of(self, agent: str | None) -> Rules:
        return self._rules.get(agent) or self._rules[None]

    def close(self, invocation: Invocation, end_ns: int, is_done: bool = False) -> None:
        """`is_done`: an agent span shows that the invocation is over."""
        if (sequence := invocation.sequence) is None:
            return
        invocation.freeze()
        invocation.sequence = None
        invocation.signals |= sequence.readings.saw
        self.totals.signals |= invocation.signals
        self.invocations.pop(invocation, None)
        self.hold(-_INVOCATION_BYTES)

        worst = invocation.worst
        outcome = (STATES[worst.state], worst.pattern) if worst else ("stable", "healthy")
        if (key := (invocation.agent, *outcome)) not in self.agents:
            key = key if len(self.agents) < MAX_NAMES else (None, *outcome)
            self.hold(0 if key in self.agents else 2 * name_bytes(key[0]))
        self.agents[key] = self.agents.get(key, 0) + 1

        sequence.idle_since_ns, sequence.is_done = end_ns, is_done
        if not self._branches:  # A node of a tree is continued by name, not by the next to come.
            _remember(self._idle, invocation.agent, sequence, MAX_NAMES)

    def close_all(self) -> None:
        for invocation in list(self.invocations):
            self.close(invocation, self.end_ns)

    # Steps

    def take(
        self,
        invocation: Invocation,
        step: Step,
        span_id: int,
        start_ns: int,
        end_ns: int,
        flags: int = 0,
        is_capped: bool = False,
    ) -> Finding | None:
        """Count a step of an open invocation, and say what is wrong with its agent now, if anything."""
        if step.node or (step.parent_node and step.kind == MODEL):
            self._branch(invocation, step, span_id)
        sequence = invocation.sequence
        assert sequence is not None
        self.end_ns = end_ns
        if step.error is not None:
            self.has_failed_step = True
        if step.kind == MODEL:
            self._spend(invocation, step, not flags & AMENDS)
            state = sequence.model_step(step, span_id, start_ns, end_ns, flags)
            grown = self.calls.add_turn(step, sequence.inferred_after, self.totals.turns == 1)
            sequence.inferred_after = None
        else:
            state = sequence.tool_step(step, span_id, start_ns, end_ns, flags)
            grown = self.calls.add(step)
        if grown:
            self.hold(2 * grown)  # With a report's copy.
        if (candidates := self.candidates) is not None:
            turn = sequence.readings.turns or 1
            if grown := candidates.observe(step, span_id, invocation.span_id, invocation.agent, turn):
                self.hold(grown)
        if not state:
            return None
        finding, waste = diagnose(sequence, is_capped or sequence.is_capped), sequence.take_waste()
        for totals in invocation, self.totals:
            totals.take(finding, sequence, *waste)
        return finding

    def spend_without_steps(self, totals: Totals, agent_span: Step) -> None:
        """Count the usage on an agent span, where no step below it had any."""
        self._spend(totals, agent_span, 0)
        totals.signals |= SAW_TOKENS
        self.totals.signals |= SAW_TOKENS
        self.team.spend(agent_span.input_tokens + agent_span.output_tokens)

    def _spend(self, own: Totals, step: Step, calls: int) -> None:
        model: Model | None = step.provider, step.model, bisect_left(SIZE_BANDS, step.input_tokens)
        if (usage := self.usage.get(model)) is None:
            if len(self.usage) < MAX_NAMES:
                self.hold(2 * (name_bytes(step.provider) + name_bytes(step.model)))  # With a report's copy.
            usage = self.usage.setdefault(model if len(self.usage) < MAX_NAMES else None, Usage())
        read, written, totals = step.input_tokens, step.output_tokens, self.totals
        own.turns += calls
        own.input_tokens += read
        own.output_tokens += written
        totals.turns += calls
        totals.input_tokens += read
        totals.output_tokens += written
        usage.calls += calls
        usage.input_tokens += read
        usage.output_tokens += written
        usage.cache_read_tokens += step.cache_read_tokens
        usage.cache_write_tokens += step.cache_write_tokens
        if step.flags & TOKENS_LOST:
            self._lost_counts += calls
        elif not calls and read and self._lost_counts:  # A duplicate span makes up for one.
            self._lost_counts -= 1

    def _branch(self, invocation: Invocation, step: Step, span_id: int) -> None:
        """Move a search tree's invocation to the path on which `step` lies."""
        branches, node = self._branches, step.node or f"{span_id:016x}"
        if node in branches:
            sequence = branches[node]
        elif step.kind != MODEL:
            return
        elif step.parent_node in branches:
            parent = branches[step.parent_node]
            _remember(branches, step.parent_node, parent, MAX_TREE_NODES)
            sequence = parent.fork(self.team)
            sequence.rename(invocation.agent, sequence.rules)
        else:
            sequence = Sequence(invocation.agent, self._rules_of(invocation.agent), self.team, step)
        _remember(branches, node, sequence, MAX_TREE_NODES)
        invocation.sequence = sequence

    # Verdicts

    @property
    def partial(self) -> int:
        """The signal that says so, if steps or their token counts are missing."""
        return PARTIAL if self.is_partial or self._lost_counts else 0

    def verdict(self, suspect: Suspect | None = None, now: Finding | None = None) -> Verdict:
        """The verdict so far on the whole run."""
        signals = self.partial
        for invocation in self.invocations:
            signals |= invocation.sequence.readings.saw if invocation.sequence else 0
        return self.totals.verdict(signals, suspect, now)

    def suspect(self, totals: Totals, span_id: int | None, last: Sequence | None) -> Suspect | None:
        """The cause of a failure of the run, or of the agent span `span_id`. At worst, the `last` step."""
        onset = totals.worst.suspect if totals.worst and STATES[totals.worst.state] == "unstable" else None
        found = self.candidates.suspect(span_id, onset) if self.candidates else onset
        if found or last is None:
            return found
        here = last.readings.here
        return Suspect(last.agent, last.tools.get(here.tool), here.turn or 1, f"{here.span_id:016x}")

    # Memory

    def fork(self, team: Team) -> Self:
        """A run with this one's history, which goes on alone but for what `team` shares."""
        twins = {sequence: sequence.fork(team) for sequence in set(self.sequences())}

        def moved(totals: _Totals) -> _Totals:
            twin = copy(totals)
            twin.troubled = totals.troubled and twins.get(totals.troubled, totals.troubled)
            return twin

        run = copy(self)
        run.team, run.totals, run.agents = team, moved(self.totals), self.agents.copy()
        run.usage = {model: copy(usage) for model, usage in self.usage.items()}
        run.calls = self.calls.copy()
        run.candidates = self.candidates and self.candidates.copy()
        run.current, run.invocations = self.current and twins[self.current], {}
        run._idle, run._branches = {agent: twins[idle] for agent, idle in self._idle.items()}, {}
        for invocation in map(moved, self.invocations):
            invocation.sequence = invocation.sequence and twins[invocation.sequence]
            run.invocations[invocation] = None
        team.meter.add(run._bytes)
        return run

    def release(self) -> None:
        """Free all but the totals. If more steps come, their agents start afresh."""
        for invocation in list(self.invocations):
            self.close(invocation, self.end_ns)
            invocation.agent = None  # Its span may live on, and needs only its totals.
        self.totals.freeze()
        self.invocations, self._idle, self._branches = {}, {}, {}
        self.current, self.candidates = None, self.candidates and Candidates()
        self.hold(-self._bytes)

    def hold(self, size: int) -> None:
        self._bytes += size
        self.team.meter.add(size)


_Totals = TypeVar("_Totals", bound=Totals)


def _remember(recent: dict[_Key, Sequence], key: _Key, sequence: Sequence, limit: int) -> None:
    recent.pop(key, None)
    recent[key] = sequence
    if len(recent) > limit:
        del recent[next(iter(recent))]
