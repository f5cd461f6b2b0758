"""The stability kernel, which drives the other two over one agent's steps."""

import re
import struct
import zlib
from collections.abc import Container
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple, Protocol, Self, TypeAlias

from steadyspan.kernels.native import WORDS, ffi, lib
from steadyspan.kernels.text import Digest, digest, utf8
from steadyspan.settings import Settings

# Step flags, stall signals and what could be seen, as ckernels/agent/stability.h describes them.
DELEGATES: Final[int] = lib.SS_DELEGATES
INFERRED: Final[int] = lib.SS_INFERRED
OVERLAPS: Final[int] = lib.SS_OVERLAPS
HAS_FAILED: Final[int] = lib.SS_FAILED
COMPLAINT: Final[int] = lib.SS_COMPLAINT
RAN: Final[int] = lib.SS_RAN
TIMED_OUT: Final[int] = lib.SS_TIMED_OUT
OVERFLOWED: Final[int] = lib.SS_OVERFLOWED
POLLS: Final[int] = lib.SS_POLLS
AMENDS: Final[int] = lib.SS_MERGED

FAILS: Final[int] = lib.SS_FAILS
SAME_CALL: Final[int] = lib.SS_SAME_CALL
SAME_RESULT: Final[int] = lib.SS_SAME_RESULT
OLD_RESULT: Final[int] = lib.SS_OLD_RESULT
MAY_WAIT: Final[int] = lib.SS_MAY_WAIT
CONFIRMS: Final[int] = lib.SS_CONFIRMS
HANDED_BACK: Final[int] = lib.SS_HANDED_BACK
OLD_REPLY: Final[int] = lib.SS_OLD_REPLY
REPLY_CUT_OFF: Final[int] = lib.SS_REPLY_CUT_OFF
REPLY_REPEATS: Final[int] = lib.SS_REPLY_REPEATS
SAME_SIZES: Final[int] = lib.SS_SAME_SIZES
NO_ROOM: Final[int] = lib.SS_NO_ROOM
ACCELERATES: Final[int] = lib.SS_ACCELERATES
JUMPS: Final[int] = lib.SS_JUMPS
OVER_BUDGET: Final[int] = lib.SS_OVER_BUDGET
ADRIFT: Final[int] = lib.SS_ADRIFT
REFUSED: Final[int] = lib.SS_REFUSED
FINDS_NOTHING: Final[int] = lib.SS_FINDS_NOTHING
SHOWS_NEWS: Final[int] = lib.SS_SHOWS_NEWS
OTHER_WORDS: Final[int] = lib.SS_OTHER_WORDS
PLEASANTRY: Final[int] = lib.SS_PLEASANTRY
NESTED: Final[int] = lib.SS_NESTED
LOW_YIELD: Final[int] = lib.SS_LOW_YIELD

SAW_TOKENS: Final[int] = lib.SS_SAW_TOKENS

_UNLIMITED: Final = 2**63 - 1
_AGENT, _TEAM = ffi.typeof("ss_agent *"), ffi.typeof("ss_team *")
_turn, _call = lib.ss_turn, lib.ss_call
_MONITOR_BYTES: Final = ffi.sizeof("ss_agent") + 700  # With its Python objects.
_read_progress = struct.Struct(f"{ffi.offsetof('ss_agent', 'progress')}x5I").unpack_from
_MAX_TOOL_NAMES: Final = 128
_WORD_IN_NAME: Final = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Position(Protocol):
    span_id: int
    tokens_before: int
    turn: int
    tool: int


class Progress(NamedTuple):
    """How many steps of each kind have brought something new, as in `ss_progress`."""

    results: int = 0
    changes: int = 0
    rewrites: int = 0
    messages: int = 0
    replies: int = 0


class Growth(Protocol):
    first: float
    context: float
    added: float
    accelerations: int
    output: int


class Readings(Protocol):
    """The results in `ss_agent`, described in ckernels/agent/stability.h."""

    energy: float
    state: int
    turns: int
    input: int
    output: int
    round: int
    growth_ratio: float
    drift: float
    redundancy: float
    saw: int
    adrift: int
    growth: Growth
    call: int
    exchange: int
    pause_seconds: float
    reply_words: int
    idle_seconds: float
    longer_pause_seconds: float
    yield_now: float
    best_yield: float
    low_turns: int
    falls: int
    here: Position
    source: Position
    rise_began: Position
    drift_began: Position
    decline_began: Position
    turn_calls: int
    last_turn_calls: int
    blind_calls: int
    handoff: int
    turn_failed: int


class Meter:
    """Counts the bytes that runs hold. A monitor adds to it as it grows, and subtracts when freed."""

    __slots__ = ("native", "release")

    def __init__(self) -> None:
        self.native = ffi.new("ss_meter *")
        self.release = partial(lib.ss_release, self.native)

    @property
    def bytes(self) -> int:
        held: int = self.native.bytes
        return held

    def add(self, size: int) -> None:
        self.native.bytes += size


class Team:
    """What the agents of a run, or the branches of a search, share."""

    __slots__ = ("meter", "native")

    def __init__(self, settings: Settings, meter: Meter) -> None:
        budgets = settings.token_budget or _UNLIMITED, settings.turn_budget or _UNLIMITED
        self.meter, self.native = meter, ffi.new(_TEAM, (0, *budgets))

    @property
    def tokens(self) -> int:
        spent: int = self.native.tokens
        return spent

    def use_of_budgets(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """Its tokens with their budget, and its turns with theirs."""
        native = self.native
        return (native.tokens, native.token_budget), (native.turns, native.turn_budget)

    @property
    def pleasantries(self) -> int:
        """Replies in a row, of any of its agents, that only thank or agree."""
        count: int = self.native.pleasantries
        return count

    def spend(self, tokens: int) -> None:
        """Count tokens that belong to no step."""
        self.native.tokens += tokens

    def end_budget(self) -> None:
        self.native.token_budget = 0

    def copy(self) -> "Team":
        twin = Team(Settings(), self.meter)
        twin.native[0] = self.native[0]
        return twin


class Rules:
    """One agent's settings, as the kernel reads them."""

    __slots__ = ("_policies", "native", "settings", "token_budget", "turn_budget")

    def __init__(self, settings: Settings, overridden: Container[str] = ()) -> None:
        """A budget is this agent's own if its name is `overridden`. Otherwise it is the whole run's."""
        self.settings = settings
        self.token_budget, self.turn_budget = (
            (name in overridden and getattr(settings, name)) or _UNLIMITED
            for name in ("token_budget", "turn_budget")
        )
        self._policies = ffi.new("ss_vector[]", len(settings.policies))
        for index, policy in enumerate(settings.policies.values()):
            stored, text = digest(policy), ffi.new("ss_digest *")
            lib.ss_load_digest(stored, len(stored), text)
            lib.ss_encode(text.hashes, text.term_count, self._policies + index)
        self.native = ffi.new(
            "ss_rules *",
            {
                "token_budget": self.token_budget,
                "turn_budget": self.turn_budget,
                "policies": self._policies,
                "policy_count": len(settings.policies),
                "use_decimation": "decimation" in settings.kernels,
                "use_drift": "drift" in settings.kernels,
            },
        )


RuleBook: TypeAlias = dict[str | None, Rules]


def rule_book(settings: Settings) -> RuleBook:
    """The rules for each agent that has settings of its own, and under None for the rest."""
    book: RuleBook = {None: Rules(settings)}
    for name, overrides in settings.agents.items():
        book[name] = Rules(settings.for_agent(name), overrides)
    return book


class Monitor:
    """One agent's kernel state. Text makes it grow from 2 KB to 58 KB. For one thread at a time."""

    __slots__ = ("_native", "agent", "readings", "rules", "team", "tools")

    def __init__(self, agent: str | None, rules: Rules, team: Team) -> None:
        self._begin(agent, rules, team, ffi.new(_AGENT, (rules.native, team.native, team.meter.native)))
        self.tools: dict[int, str | None] = {}  # Their names, by the kernel's number for each.
        self.hold(_MONITOR_BYTES)

    def _begin(self, agent: str | None, rules: Rules, team: Team, native: Any) -> None:
        self.agent = agent
        self.rules, self.team = rules, team  # The C state points into these, so they must live as long.
        self._native = ffi.gc(native, team.meter.release)
        self.readings: Readings = self._native

    def turn(
        self,
        span_id: int,
        input_tokens: int,
        output_tokens: int,
        flags: int,
        user_input: Digest,
        output: Digest,
    ) -> int:
        """Take in a model call, and return its stall signals. 0 and b"" are unknown."""
        signals: int = _turn(
            self._native, span_id, input_tokens, output_tokens, flags,
            user_input, len(user_input), output, len(output),
        )  # fmt: skip
        return signals

    def call(
        self, span_id: int, tool: int, flags: int, start: float, end: float, arguments: Digest, result: Digest
    ) -> int:
        """Take in a tool call, and return its stall signals. Times are in seconds, and b"" is unknown."""
        signals: int = _call(
            self._native, span_id, tool, flags, start, end, arguments, len(arguments), result, len(result)
        )
        return signals

    def progress(self) -> Progress:
        return tuple.__new__(Progress, _read_progress(ffi.buffer(self._native)))

    def hold(self, size: int) -> None:
        """Count bytes on the meter for as long as this monitor lives."""
        lib.ss_hold(self._native, size)

    def name_tool(self, number: int, name: str | None) -> None:
        """Remember a tool's name for findings. Past the limit, the oldest name makes room."""
        self.tools[number] = name
        if len(self.tools) > _MAX_TOOL_NAMES:
            del self.tools[next(iter(self.tools))]
        else:
            self.hold(name_bytes(name))

    def rename(self, agent: str | None, rules: Rules) -> None:
        """Go on as another agent, under its rules."""
        self.agent, self.rules, self._native.rules = agent, rules, rules.native

    def resume(self, is_nested: bool = False) -> None:
        """Note that another agent has taken a turn. `is_nested`: within a call that this one waits for."""
        self._native.resumed = True
        self._native.nested |= is_nested

    def skip_time(self, seconds: float) -> None:
        """Leave these seconds out of the pause before the next tool call."""
        self._native.last_call_at += seconds

    def fork(self, team: Team) -> Self:
        """A monitor with this one's history, which goes on alone."""
        twin = object.__new__(type(self))
        twin._begin(self.agent, self.rules, team, ffi.new(_AGENT))
        twin.tools = self.tools.copy()
        if not lib.ss_copy_agent(twin._native, self._native):
            raise MemoryError("not enough memory to copy an agent's state")
        twin._native.team = team.native
        return twin


@lru_cache(maxsize=4096)
def identify(tool: str | None) -> tuple[int, int]:
    """The kernel's number for a tool, and the flags that the words of its name suggest."""
    words, flags = {word.lower() for word in _WORD_IN_NAME.findall(tool or "")}, 0
    for kind, listed in WORDS["tools"].items():
        if not words.isdisjoint(listed.split()) and (kind != "idles" or len(words) == 1):
            flags |= getattr(lib, f"SS_TOOL_{kind.upper()}")
    return zlib.crc32(utf8(tool or "")) or 1, flags


def name_bytes(name: str | None) -> int:
    """The most that a name takes as a key or a value in a dictionary."""
    return 160 + (len(name) if name.isascii() else 4 * len(name)) if name else 80
