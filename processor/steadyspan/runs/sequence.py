"""One agent's own turns on one task."""

import re
import zlib
from functools import lru_cache
from typing import Final, Self

from steadyspan.dialects.step import CUT, FOLLOW_UP, MODEL, Step
from steadyspan.kernels.stability import (
    AMENDS,
    ECHO,
    IDLES,
    LOOKS_UP,
    OVERLAPS,
    POLLS,
    WATCHES,
    Monitor,
    Rules,
    Team,
)
from steadyspan.kernels.text import Digest, utf8

_MAX_TOOL_NAMES: Final = 128
USUAL_TURN_SECONDS: Final = 4
_CLOCK_SKEW_SECONDS: Final = 0.001
_HINTS_IN_NAMES: Final = {
    IDLES: re.compile("^(sleep|wait|pause|think|reflect)$", re.IGNORECASE),
    LOOKS_UP: re.compile("search|find|lookup|grep|retriev|brows", re.IGNORECASE),
    WATCHES: re.compile("status|poll|wait|sleep|progress|worker|job", re.IGNORECASE),
}


class Sequence(Monitor):
    """Feeds an agent's steps to the kernels. Each method returns the state after the step, from 0 to 2."""

    __slots__ = ("_turn_ended", "_waste_taken", "agent", "task", "tools")

    def __init__(self, agent: str | None, rules: Rules, team: Team) -> None:
        super().__init__(rules, team)
        self.agent = agent
        self.task: int | None = None
        self.tools: dict[int, str | None] = {}  # By the kernel's number for each.
        self._waste_taken = 0
        self._turn_ended = 0.0

    def model_step(
        self, step: Step, span_id: int, start_seconds: float, end_seconds: float, flags: int = 0
    ) -> int:
        """Take in a model call or, with the flag AMENDS, what a second span adds to the last."""
        if not flags and start_seconds < self._turn_ended - _CLOCK_SKEW_SECONDS:
            flags = OVERLAPS
        elif not flags:
            self._turn_ended = end_seconds
            self.discount(end_seconds - start_seconds)
        if step.inferred_calls:
            self._replay_echoes(step.inferred_calls, end_seconds, flags == AMENDS)
        tokens = step.input_tokens, step.output_tokens, step.cache_read_tokens + step.cache_write_tokens
        return self.turn(
            span_id, tokens, step.flags | flags, step.error or b"", step.user_input or b"", step.output or b""
        )

    def tool_step(
        self, step: Step, span_id: int, start_seconds: float, end_seconds: float, flags: int = 0
    ) -> int:
        """Take in a tool call."""
        number, kind = _identify(step.tool)
        if number not in self.tools:
            # Forks share the table, and the oldest name makes room.
            self.tools[number] = step.tool
            if len(self.tools) > _MAX_TOOL_NAMES:
                del self.tools[next(iter(self.tools))]
        flags |= step.flags | kind | (POLLS if step.tool in self.rules.settings.polling_tools else 0)
        texts = step.error or b"", step.arguments or b"", step.result or b""
        return self.call(span_id, number, flags, (start_seconds, end_seconds), *texts)

    def _replay_echoes(self, echoes: tuple[Step, ...], end_seconds: float, amends: bool) -> None:
        """Calls that have no span, or a span without content, show in the next input."""
        readings = self.readings
        # The retry of a failed turn has the same input.
        already_read = readings.last_turn_calls if amends else readings.turn_failed
        if readings.turn_calls == readings.blind_calls and not already_read:
            for echo in echoes:
                self.tool_step(echo, readings.here.span_id, end_seconds, end_seconds, ECHO)

    def discount(self, turn_seconds: float) -> None:
        """The time that a slow model takes is no pause between polls."""
        if turn_seconds > USUAL_TURN_SECONDS:
            self.readings.last_call_at += turn_seconds - USUAL_TURN_SECONDS

    def take_waste(self) -> int:
        """The tokens found wasted since this was last asked."""
        taken, self._waste_taken = self._waste_taken, self.readings.wasted
        return self._waste_taken - taken

    def is_continued_by(self, step: Step) -> bool:
        """Whether a new invocation that begins with `step` is this agent speaking again on the same task."""
        if (task := task_of(step)) is not None:
            return task == self.task or bool(step.flags & FOLLOW_UP and self._has_grown(step))
        if step.kind != MODEL:
            return False
        seen_whole = step.output is not None and not step.flags & CUT  # So there was no new message.
        return seen_whole or bool(self.readings.handoff) or self._has_grown(step)

    def awaits_tool(self) -> bool:
        """Whether its last step was a model call."""
        return bool(self.readings.turns) and not self.readings.turn_calls

    def _has_grown(self, step: Step) -> bool:
        """A context that goes on holds the last one and the reply to it."""
        return step.input_tokens >= self.readings.growth.context + self.readings.growth.output > 0

    def fork(self) -> Self:
        twin = super().fork()
        twin.agent, twin.task, twin.tools = self.agent, self.task, self.tools
        twin._waste_taken, twin._turn_ended = self._waste_taken, 0.0
        return twin


def task_of(step: Step) -> int | None:
    """What an invocation was asked to do, judging by its first step."""
    asked: Digest | None = step.user_input if step.kind == MODEL else step.arguments
    return None if asked is None else zlib.crc32(asked)


@lru_cache(maxsize=4096)
def _identify(tool: str | None) -> tuple[int, int]:
    name = tool or ""
    return zlib.crc32(utf8(name)) or 1, sum(
        flag for flag, hint in _HINTS_IN_NAMES.items() if hint.search(name)
    )
