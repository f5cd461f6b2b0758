"""A run without spans, whose steps say only which agent took them."""

from typing import Self

from steadyspan.dialects.step import FOLLOW_UP, MODEL, Step
from steadyspan.kernels.stability import DELEGATES, RuleBook, Team
from steadyspan.patterns.diagnose import Finding
from steadyspan.runs.run import Invocation, Run
from steadyspan.runs.totals import MAX_NAMES


class UntracedRun(Run):
    """An invocation ends when another agent takes a step, unless its tool call may be what began that."""

    __slots__ = ("_begins_anew", "_waiting", "at_work", "state_before")

    def __init__(self, rules: RuleBook, team: Team) -> None:
        super().__init__(rules, team, None)
        self.at_work: Invocation | None = None
        self.state_before = 0  # Of the agent that took the last step.
        self._waiting: dict[str | None, tuple[Invocation, int]] = {}  # With the end of each one's last turn.
        self._begins_anew = False

    def new_invocation(self) -> None:
        self._begins_anew = True

    def record(
        self, agent: str | None, step: Step, start_ns: int, end_ns: int, has_history: bool
    ) -> Finding | None:
        """What is wrong with the agent after a step, if anything.

        Without `has_history`, the step cannot show whether its user input follows earlier replies.
        """
        invocation, flags = self.at_work, 0
        is_told = self._begins_anew and step.kind == MODEL
        if invocation is None or is_told or (agent is not None and agent != invocation.agent):
            invocation, flags = self._switch(
                agent or (invocation.agent if invocation else None), step, is_told
            )
        elif step.user_input and not has_history:
            step.flags |= FOLLOW_UP
        assert invocation.sequence
        self.state_before = invocation.sequence.readings.state
        return self.take(invocation, step, 0, start_ns, end_ns, flags)

    def _switch(self, agent: str | None, step: Step, is_told: bool) -> tuple[Invocation, int]:
        """The invocation that takes over, and the flags for its step."""
        now, last, self.at_work = self.end_ns, self.at_work, None  # A timeout must not leave a closed one.
        if last and last.sequence and last.sequence.awaits_tool():
            self._waiting[last.agent] = last, now
        elif last:
            self.close(last, now)
        if len(self._waiting) > MAX_NAMES:
            self.close(*self._waiting.pop(next(iter(self._waiting))))
        if waiting := self._waiting.pop(agent, None):
            if step.kind != MODEL:  # If the other agent has replied, it did so within this call.
                self.at_work = waiting[0]
                return waiting[0], DELEGATES if last and last.agent in self._waiting else 0
            self.close(*waiting)
        sequence = self.continued(agent, step, now, now) if is_told else self.guessed(agent, step, now)
        if is_told and waiting and sequence and not sequence.readings.reply_words:
            sequence.resume(is_nested=True)  # Its last turn only asked for a call, and that has not returned.
        self._begins_anew &= not is_told
        self.at_work = self.begin(agent, 0, step, sequence)
        return self.at_work, 0

    def fork(self, team: Team) -> Self:
        twin = super().fork(team)
        twins = dict(zip(self.invocations, twin.invocations, strict=True))
        twin.at_work = twins[self.at_work] if self.at_work else None
        twin._waiting = {agent: (twins[waiting], since) for agent, (waiting, since) in self._waiting.items()}
        return twin
