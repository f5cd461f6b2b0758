"""Counts a run's tool calls, and those that failed, by tool and cause."""

from collections import Counter
from typing import Final, TypeAlias

from msgspec import Struct

from steadyspan.dialects.step import HANDOFF, OK, Step
from steadyspan.kernels.stability import name_bytes

OTHER: Final = "_other"  # Stands for the names that there is no room for.
MAX_COUNTS: Final = 256  # Once a run has this many, further tools lose their names.

# By tool and cause. Under the cause None are all of a tool's calls, failed or not.
Counts: TypeAlias = dict[tuple[str | None, str | None], int]


class Calls(Struct, gc=False, array_like=True):
    """State files hold this, so fields are only ever added, at the end.

    A call can show as a span, in the next model call's input, and in each retry of that. If a run is cut
    between two of these, `last_tool` of one part and `opening` of the next show that they are the same call.
    """

    counts: Counts = {}
    last_tool: str | None = None  # Of the latest call, until a model has replied to it.
    opening: Counts | None = None  # Those of `counts` that were inferred at the first step.

    def add(self, call: Step, is_new: bool = True) -> int:
        """Count a call, or only its failure if it is not new. Gives the bytes that this took."""
        counts, grown = self.counts, 0
        tool = self.last_tool = call.tool
        if (made := counts.get((tool, None))) is None:
            tool = self._name(tool)
            made, grown = counts.get((tool, None), 0), 0 if (tool, None) in counts else _size(tool)
        counts[tool, None] = made + is_new
        if call.outcome != OK and call.has_failed():
            key = tool, call.cause or "other"
            grown += 0 if key in counts else _size(tool)
            counts[key] = counts.get(key, 0) + 1
        return grown

    def add_turn(self, turn: Step, spans: int | None, is_first: bool) -> int:
        """Take in a model call. Gives the bytes that this took.

        `spans` is how many of the calls in its input had spans without results, or None if all are known.
        """
        grown = 0 if spans is None else self._infer(turn.inferred_calls, spans, is_first and not self.counts)
        if turn.error is None:
            self.last_tool = None
        return grown

    def _infer(self, calls: tuple[Step, ...], spans: int, is_opening: bool) -> int:
        last = self.last_tool  # A handoff's span may have another name than its call.
        if last and not spans and any(call.tool == last or call.flags & HANDOFF for call in calls):
            return 0  # They were counted before a handoff, or before the agent started afresh.
        known_first = sorted(calls, key=lambda call: (call.tool, None) not in self.counts)
        grown = sum(self.add(call, place >= spans) for place, call in enumerate(known_first))
        if is_opening:
            self.opening = self.counts.copy()
        return 2 * grown if is_opening else grown

    def _name(self, tool: str | None) -> str | None:
        return tool if (tool, None) in self.counts or len(self.counts) < MAX_COUNTS else OTHER

    def copy(self) -> "Calls":
        return Calls(self.counts.copy(), self.last_tool, self.opening)

    def without_counts(self) -> "Calls":
        return Calls({}, self.last_tool)

    def size(self) -> int:
        """The bytes that it takes, at most."""
        return sum(_size(tool) for tool, _ in (*self.counts, *(self.opening or ())))

    def followed_by(self, later: "Calls") -> "Calls":
        """The calls of two parts of a run that were judged apart."""
        whole, added = Calls(self.counts.copy(), later.last_tool, self.opening), Counter(later.counts)
        if self.last_tool and later.opening and (self.last_tool, None) in later.opening:
            added -= Counter(later.opening)
        for (tool, cause), count in added.items():
            key = whole._name(tool), cause
            whole.counts[key] = whole.counts.get(key, 0) + count
        return whole

    def beyond(self, parts: "list[Calls]") -> "Calls":
        """What this counts and earlier reports did not. A call whose tool or cause has changed is not new."""
        counts = Counter(self.counts)
        for part in parts:
            counts.subtract(part.counts)
        changed = Counter[bool]()  # Calls, and apart from them failures.
        for (_, cause), count in (-counts).items():
            changed[cause is None] += count
        new: Counts = {}
        for (tool, cause), count in (+counts).items():
            old = min(count, changed[cause is None])
            changed[cause is None] -= old
            new[tool, cause] = count - old
        return Calls(new)


def _size(tool: str | None) -> int:
    return 60 + name_bytes(tool)
