"""The bounded state of one run: its agents' invocations and the sequences that they continue."""

from threading import RLock
from typing import TYPE_CHECKING, Final, TypeVar

from msgspec import Struct

from steadyspan.dialects.step import FOLLOW_UP, MODEL, Step
from steadyspan.kernels.stability import Rules, new_team
from steadyspan.runs.sequence import Sequence, task_of
from steadyspan.runs.tree import Node
from steadyspan.runs.usage import Model, Usage

if TYPE_CHECKING:
    from steadyspan.attribution.candidates import Trail
    from steadyspan.patterns.diagnose import Finding
    from steadyspan.verdict import RunReport, State

MAX_NAMES: Final = 64  # Of models, and of idle agents, in one run.
MAX_OPEN: Final = 1024  # Invocations at work in one run.
MAX_TREE_NODES: Final = 256  # That can still be grown from, in one search tree.
NEW_JOB_NS: Final = 60 * 10**9  # The same task after this long a rest is a scheduled job, not a loop.

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Tally(Struct, eq=False):
    """What an invocation or a whole run has come to so far."""

    usage: dict[Model | None, Usage] = {}
    wasted: int = 0
    saw: int = 0
    worst: "Finding | None" = None
    troubled: "Sequence | None" = None  # The sequence that `worst` is about.

    def usage_of(self, model: Model | None) -> Usage:
        if model not in self.usage and len(self.usage) >= MAX_NAMES:
            model = None
        return self.usage.setdefault(model, Usage())

    def keep_if_worst(self, finding: "Finding", sequence: "Sequence | None") -> None:
        if self.worst is None or finding.outranks(self.worst):
            self.worst, self.troubled = finding, sequence

    def add(self, other: "Tally") -> None:
        for model, usage in other.usage.items():
            self.usage_of(model).add(usage)
        self.wasted += other.wasted
        self.saw |= other.saw


class Invocation(Tally, kw_only=True):
    """An agent's work under one span."""

    run: "Run"
    holder: Node
    agent: str | None
    sequence: Sequence
    open: bool = True
    announced: int = 0  # The state that a listener last heard of.


class Run:
    """Everything under one local root. Hold `lock` to use it."""

    __slots__ = (
        "_branches", "_idle", "_rules", "agents", "end_ns", "first_agent", "invocations", "lock", "open",
        "partial", "report", "root", "speaker", "sweeps_idle", "tally", "team", "trail",
    )  # fmt: skip

    def __init__(self, root: Node, rules: dict[str | None, Rules], token_budget: int | None) -> None:
        self.root = root
        self.lock = RLock()  # Re-entrant, as a finalizer can end a span in the middle of anything.
        self.open = True
        self.partial = root.missing or root.run is not None
        self.team = new_team(token_budget)
        self.tally = Tally()  # Of the invocations that have closed. Its `worst` is always up to date.
        self.invocations: dict[Invocation, None] = {}
        self.agents: dict[tuple[str | None, State, str], int] = {}
        self.first_agent: str | None = None
        self.trail: Trail | None = None
        self.report: RunReport | None = None
        self.end_ns = root.start_ns
        self.sweeps_idle = 0
        self._rules = rules
        self._branches: dict[str, Sequence] = {}  # A search tree's sequences, by node.
        self._idle: dict[str | None, tuple[Sequence, int]] = {}
        self.speaker: Sequence | None = None

    def invocation(self, holder: Node, agent: str | None, step: Step, start_ns: int) -> Invocation:
        """The invocation of `agent` under `holder`. If there is none yet, it begins with `step`."""
        held = holder.invocations = holder.invocations or {}
        if agent in held:
            return held.setdefault(agent, held.pop(agent))  # The latest to speak comes last.
        # Under a span that names no agent, some steps may name it and others not.
        if agent is None and held:
            return next(reversed(held.values()))
        if unnamed := held.pop(None, None):
            self.name(unnamed, agent)
            return held.setdefault(agent, unnamed)

        sequence = self._continued(holder, agent, step, start_ns)
        if sequence is None:
            sequence = Sequence(agent, self._rules.get(agent) or self._rules[None], self.team)
            sequence.task = task_of(step)
        elif self.speaker is not sequence:
            sequence.readings.resumed = True
        self.speaker = sequence
        self.first_agent = self.first_agent or agent
        self.partial |= holder.missing
        invocation = held[agent] = Invocation(run=self, holder=holder, agent=agent, sequence=sequence)
        self.invocations[invocation] = None
        holder.busy = True
        if step.kind == MODEL:
            _mark_delegation(holder)
        return invocation

    def name(self, invocation: Invocation, agent: str | None) -> None:
        """Give an invocation the name that was not known when it began."""
        invocation.agent = invocation.sequence.agent = agent
        invocation.sequence.follow(self._rules.get(agent) or self._rules[None])
        self.first_agent = self.first_agent or agent

    def _continued(self, holder: Node, agent: str | None, step: Step, start_ns: int) -> Sequence | None:
        if agent is None:
            return None
        if agent in self._idle:
            sequence, rested_from_ns = self._idle[agent]
            overlaps = holder.start_ns < rested_from_ns - 10**6
            prompt = start_ns - rested_from_ns < NEW_JOB_NS or step.flags & FOLLOW_UP
            # Another agent may speak between a turn and the tool call that it asked for.
            owed = step.kind != MODEL and sequence is not self.speaker and sequence.awaits_tool()
            if not overlaps and (owed or (prompt and sequence.is_continued_by(step))):
                return self._idle.pop(agent)[0]
        # The task can also come back to an agent that is still waiting for the one it gave it to.
        task, node = task_of(step), holder.parent
        while task is not None and node is not None:
            if (above := (node.invocations or {}).get(agent)) and above.sequence.task == task:
                return above.sequence
            node = node.parent
        return None

    def branch(self, invocation: Invocation, step: Step, span_id: int) -> None:
        """Move a search tree's invocation to the path on which `step` lies."""
        branches = self._branches
        node = step.node or f"{span_id:016x}"
        if node in branches:
            sequence = branches[node]
        elif step.kind != MODEL:
            return
        elif step.parent_node in branches:
            parent = branches[step.parent_node]
            _remember(branches, step.parent_node, parent, MAX_TREE_NODES)
            sequence = parent.fork()
            sequence.agent = invocation.agent
        else:
            sequence = Sequence(invocation.agent, invocation.sequence.rules, self.team)
        _remember(branches, node, sequence, MAX_TREE_NODES)
        invocation.sequence = sequence

    def close(self, invocation: Invocation) -> None:
        """Add an invocation to the run's tally, and keep its sequence in case the agent speaks again."""
        invocation.open = False
        invocation.wasted += invocation.sequence.take_waste()
        invocation.saw |= invocation.sequence.readings.saw
        del self.invocations[invocation]
        if invocation.holder.invocations:
            del invocation.holder.invocations[invocation.agent]
        self.tally.add(invocation)
        if not self._branches:  # A node of a tree is continued by name, not by the next to come.
            _remember(self._idle, invocation.agent, (invocation.sequence, self.end_ns), MAX_NAMES)

    def release(self) -> None:
        """Let go of the sketches now: a root and its run point to each other, so they are freed late."""
        self._idle.clear()
        self._branches.clear()
        self.speaker = self.tally.troubled = None


def _mark_delegation(holder: Node) -> None:
    node: Node | None = holder
    while node is not None and not node.delegates:
        node.delegates = True
        node = node.parent


def _remember(recent: dict[_Key, _Value], key: _Key, value: _Value, limit: int) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
