"""One agent's own turns on one task."""

import zlib
from typing import Final, Self

from steadyspan.dialects.messages import paired
from steadyspan.dialects.step import CUT, FOLLOW_UP, GENERIC_ERROR, MODEL, OK, PENDING, Step
from steadyspan.kernels.stability import (
    AMENDS,
    COMPLAINT,
    HAS_FAILED,
    INFERRED,
    OVERFLOWED,
    OVERLAPS,
    POLLS,
    RAN,
    TIMED_OUT,
    Rules,
    Team,
    identify,
)
from steadyspan.patterns.diagnose import assess
from steadyspan.patterns.stretches import History

CLOCK_SKEW_NS: Final = 10**6
NEW_JOB_NS: Final = 60 * 10**9  # The same task after this long a rest is a scheduled job, not a loop.

_USUAL_TURN_NS: Final = 4 * 10**9
_FLAGS_OF_CAUSE: Final[dict[str | None, int]] = {
    "timeout": TIMED_OUT,
    "check_failed": RAN,
    "other": RAN,
    "context_overflow": OVERFLOWED,
}


class Sequence(History):
    """Feeds an agent's steps to the kernels. Each step gives the state after it, from 0 to 2."""

    __slots__ = (
        "_asked",
        "_call_began_ns",
        "_late_calls",
        "_turn_began_ns",
        "_turn_ended_ns",
        "_wasted_until",
        "idle_since_ns",
        "instructions",
        "is_capped",
        "is_done",
        "task",
    )

    def __init__(self, agent: str | None, rules: Rules, team: Team, first: Step) -> None:
        History.__init__(self, agent, rules, team)
        self.task, self.instructions = task_of(first), first.instructions
        self.idle_since_ns = 0  # When its last invocation ended.
        self.is_done = False  # An agent span has shown that its last invocation is over.
        self.is_capped = False  # Some of its steps may be another agent's, so it is at most `warning`.
        self._wasted_until = self._turn_began_ns = self._turn_ended_ns = self._call_began_ns = 0
        self._asked: tuple[Step, ...] = ()  # The last reply's tool calls, if the next input may lack them.
        self._late_calls = (0, 0)  # A turn, and how many calls of the one before it were counted in it.

    def model_step(self, step: Step, span_id: int, start_ns: int, end_ns: int, flags: int) -> int:
        """Take in a model call or, with the flag AMENDS, what a duplicate span adds to the last one."""
        if not flags and start_ns < self._turn_ended_ns - CLOCK_SKEW_NS:
            flags = OVERLAPS
        elif not flags:
            self._turn_ended_ns = end_ns
            if end_ns - start_ns > _USUAL_TURN_NS:  # A slow model's time is no pause between polls.
                self.skip_time((end_ns - start_ns - _USUAL_TURN_NS) / 1e9)
        if calls := step.inferred_calls:
            is_chained = self._asked and self._complete(calls)
            if flags or is_chained or not self._is_resent(step):
                self._infer(calls, end_ns, flags == AMENDS)
        if step.output is not None:
            self._asked, self._turn_began_ns = step.asked_calls, start_ns
        if step.error is not None:
            flags |= HAS_FAILED | _FLAGS_OF_CAUSE.get(step.cause, 0)
        if step.complaint:
            flags |= COMPLAINT
        signals = self.turn(
            span_id, step.input_tokens, step.output_tokens, step.flags | flags,
            step.user_input or b"", step.output or b"",
        )  # fmt: skip
        return signals and assess(self, step, signals)

    def tool_step(self, step: Step, span_id: int, start_ns: int, end_ns: int, flags: int) -> int:
        """Take in a tool call."""
        (number, hints), result = identify(step.tool), step.result
        if result is not None and not flags & INFERRED:
            self._call_began_ns = start_ns
        if number not in self.tools:
            self.name_tool(number, step.tool)
        if step.outcome != OK and step.has_failed():
            flags |= HAS_FAILED | _FLAGS_OF_CAUSE.get(step.cause, 0)
            result = result or (None if step.flags & GENERIC_ERROR else step.error)
        if step.outcome == PENDING or step.tool in self.rules.settings.polling_tools:
            flags |= POLLS
        signals = self.call(
            span_id, number, step.flags | hints | flags, start_ns / 1e9, end_ns / 1e9,
            step.arguments or b"", result or b"",
        )  # fmt: skip
        return signals and assess(self, step, signals)

    def _complete(self, results: tuple[Step, ...]) -> bool:
        """Give results that came without their calls the names and arguments that the last reply had."""
        asked, is_chained = self._asked, False
        calls = paired([result.call_id for result in results], [call.call_id for call in asked], asked)
        for result, call in zip(results, calls, strict=True):
            if call is not None and result.call_id:
                result.tool, result.arguments, is_chained = call.tool, call.arguments, True
                result.flags |= call.flags
        return is_chained

    def _is_resent(self, step: Step) -> bool:
        """A context that has grown before, and is now just the last one's size, is that request again."""
        growth = self.readings.growth
        return growth.first != growth.context == step.input_tokens

    def _infer(self, calls: tuple[Step, ...], end_ns: int, amends: bool) -> None:
        """Calls that have no span, or a span without content, show in the next input."""
        readings = self.readings
        # The retry of a failed turn has the same input, and a call can end before a streamed turn does.
        already_read: int = readings.turn_failed or 0 < self._turn_began_ns < self._call_began_ns
        if amends:
            turn, count = self._late_calls
            already_read = readings.last_turn_calls - (count if turn == readings.turns - 1 else 0)
        if readings.turn_calls == readings.blind_calls and not already_read:
            if amends:
                self._late_calls = readings.turns, len(calls)
            for call in calls:
                self.tool_step(call, readings.here.span_id, end_ns, end_ns, INFERRED)

    def take_waste(self) -> tuple[int, int]:
        """The tokens of the stretch that it is in trouble for, and those of them that were not taken before.

        A stretch goes on past its last attempt for as long as there is no progress.
        """
        stretch, readings = self.trouble, self.readings
        assert stretch is not None
        is_open = self.progress()[:4] == stretch.progress[:4]
        end = max(readings.input + readings.output if is_open else stretch.tokens, self._wasted_until)
        taken, self._wasted_until = max(self._wasted_until, stretch.tokens_before), end
        return end - stretch.tokens_before, end - taken

    def is_continued_by(self, step: Step, start_ns: int) -> bool:
        """Whether a new invocation that begins with `step` shows that it goes on with this one's task."""
        has_other_item = step.instructions and self.instructions not in (0, step.instructions)
        if has_other_item or not self.is_recent(step, start_ns):
            return False
        if (task := task_of(step)) is not None:
            return task == self.task or bool(step.flags & FOLLOW_UP and self._has_grown(step))
        if step.kind != MODEL:
            return False
        seen_whole = step.output is not None and not step.flags & CUT  # So there was no new message.
        return seen_whole or bool(self.readings.handoff) or self._has_grown(step)

    def may_hold(self, step: Step, start_ns: int) -> bool:
        """For where no span marks an invocation: it goes on unless `step` shows a fresh start."""
        if step.kind != MODEL:
            return True
        if start_ns < self._turn_ended_ns - CLOCK_SKEW_NS:
            return False
        if step.user_input is not None or step.instructions:
            return self.is_continued_by(step, start_ns)
        has_shrunk = 0 < step.input_tokens < self.readings.growth.context
        return not has_shrunk or self.is_continued_by(step, start_ns)

    def is_recent(self, step: Step, start_ns: int) -> bool:
        return start_ns - self.idle_since_ns < NEW_JOB_NS or bool(step.flags & FOLLOW_UP)

    def awaits_tool(self) -> bool:
        """Whether its last step was a model call."""
        return bool(self.readings.turns) and not self.readings.turn_calls

    def _has_grown(self, step: Step) -> bool:
        """A context that goes on holds the last one and the reply to it."""
        return step.input_tokens >= self.readings.growth.context + self.readings.growth.output > 0

    def fork(self, team: Team) -> Self:
        twin = super().fork(team)
        twin.task, twin.idle_since_ns, twin.is_done = self.task, self.idle_since_ns, self.is_done
        twin.is_capped, twin._wasted_until, twin._turn_ended_ns = self.is_capped, self._wasted_until, 0
        twin._turn_began_ns = twin._call_began_ns = 0
        twin.instructions, twin._asked, twin._late_calls = self.instructions, self._asked, self._late_calls
        return twin


def task_of(step: Step) -> int | None:
    """What an invocation was asked to do, judging by its first step."""
    asked = step.user_input if step.kind == MODEL else step.arguments
    return None if asked is None else zlib.crc32(asked)
