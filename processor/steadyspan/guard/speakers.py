"""The sequences of the agents that share one guard, and what they have come to."""

from typing import Self

from steadyspan.dialects.step import FOLLOW_UP, Step
from steadyspan.kernels.stability import Rules
from steadyspan.patterns.diagnose import Finding
from steadyspan.runs.run import MAX_NAMES, NEW_JOB_NS, Tally
from steadyspan.runs.sequence import Sequence, task_of
from steadyspan.runs.totals import note_trouble, verdict_of
from steadyspan.runs.usage import Usage
from steadyspan.verdict import Verdict


class Speakers:
    """With no spans to tell invocations apart, a new one begins whenever another agent takes a turn."""

    __slots__ = ("_past", "_resting", "_rules", "_worst", "sequence")

    def __init__(self, rules: dict[str | None, Rules], sequence: Sequence) -> None:
        self.sequence = sequence  # Of the agent that took the last step.
        self._rules = rules
        self._resting: dict[str | None, tuple[Sequence, float]] = {}  # With the time at which each stopped.
        # Forks share these two, so they are replaced and never changed.
        self._past: Tally | None = None  # Of the sequences that have ended.
        self._worst: tuple[Finding, Sequence] | None = None

    def before_turn(self, agent: str | None, step: Step, seconds: float, *, new_invocation: bool) -> None:
        """Move to the sequence that a model call belongs to. `seconds` is when the last step ended."""
        last = self.sequence
        agent = agent or last.agent
        if agent == last.agent and not last.readings.turns:
            last.task = task_of(step)
        if agent == last.agent and not (new_invocation and last.readings.turns):
            return
        self._rest(seconds)
        sequence, rested_from = self._resting.pop(agent, (None, seconds))
        is_recent = seconds - rested_from < NEW_JOB_NS / 1e9 or step.flags & FOLLOW_UP
        if sequence and (step.user_input is None or (is_recent and sequence.is_continued_by(step))):
            sequence.readings.resumed |= sequence is not last
        else:
            self._end(sequence)
            sequence = self._begin(agent)
            sequence.task = task_of(step)
        self.sequence = sequence

    def before_tool(self, agent: str | None, seconds: float) -> None:
        """Move to the sequence of the turn that asked for a tool call."""
        last = self.sequence
        if agent is None or agent == last.agent:
            return
        self._rest(seconds)
        if agent in self._resting:
            self.sequence = self._resting.pop(agent)[0]
            # If the other agent's last step was a reply, this call was the delegation.
            self.sequence.readings.resumed |= not last.readings.turn_calls
        else:
            self.sequence = self._begin(agent)

    def of(self, agent: str | None) -> Sequence | None:
        """The sequence of `agent`, or by default the current one."""
        if agent in (None, self.sequence.agent):
            return self.sequence
        return self._resting[agent][0] if agent in self._resting else None

    def note_trouble(self) -> Finding:
        """Diagnose the current sequence, which is not stable."""
        tally = Tally(worst=self._worst and self._worst[0])
        finding = note_trouble(self.sequence, tally)
        if tally.worst is finding:
            self._worst = finding, self.sequence
        return finding

    def verdict(self, finding: Finding | None = None) -> Verdict:
        """The verdict on the current sequence's `finding`, or by default on the worst of all."""
        tally = _total(self._past, self.sequence, *(sequence for sequence, _ in self._resting.values()))
        tally.worst, tally.troubled = (finding, self.sequence) if finding else self._worst or (None, None)
        return verdict_of(tally, tally.saw)

    def fork(self) -> Self:
        twin = type(self)(self._rules, self.sequence.fork())
        twin._past, twin._worst = self._past, self._worst
        for agent, (sequence, rested_from) in self._resting.items():
            twin._resting[agent] = sequence.fork(), rested_from
        if self._worst:
            finding, troubled = self._worst
            if troubled is self.of(troubled.agent):
                twin._worst = finding, twin.of(troubled.agent) or troubled
        return twin

    def _rest(self, seconds: float) -> None:
        if self.sequence.readings.turns or self.sequence.readings.saw:
            self._resting[self.sequence.agent] = self.sequence, seconds
        if len(self._resting) > MAX_NAMES:
            self._end(self._resting.pop(next(iter(self._resting)))[0])

    def _begin(self, agent: str | None) -> Sequence:
        return Sequence(agent, self._rules.get(agent) or self._rules[None], self.sequence.team)

    def _end(self, sequence: Sequence | None) -> None:
        if sequence:
            self._past = _total(self._past, sequence)


def _total(past: Tally | None, *sequences: Sequence) -> Tally:
    total = Tally()
    if past:
        total.add(past)
    for sequence in sequences:
        got = sequence.readings
        total.add(Tally({None: Usage(got.turns, got.input, got.output)}, got.wasted, got.saw))
    return total
