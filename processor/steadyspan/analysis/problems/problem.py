"""What a report says of one problem."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal[
    "stuck",  # Unstable runs with one pattern, tool and error. It is charged their wasted tokens.
    "error",  # One fingerprint, seen twice or more. It is charged the model calls that made the failed calls.
    "cache_miss",  # One model's input that the cache should have held, where over 2,048 tokens were missed.
    "large_result",  # One tool's results of over 2,500 tokens, charged for each call that reads them again.
    "turn_cap",  # Five runs or more that pile up at one number of turns. It is charged their other tokens.
]
# An error may have no message that could tell it from another, or be the answer to a model's reply.
Form: TypeAlias = Literal["plain", "vague", "refusal"]


class Key(NamedTuple):
    """What tells one problem from another, in any set of runs. The fields are those of `Problem`."""

    kind: Kind
    pattern: str | None = None
    tool: str | None = None
    cause: str | None = None
    fingerprint: str | None = None
    service: str | None = None
    agent: str | None = None
    model: str | None = None
    turns: int | None = None

    @property
    def listed(self) -> "Key":
        """A run's length is counted for its model, but a cap is one problem for all models."""
        return self._replace(model=None) if self.kind == "turn_cap" else self


class Example(Struct, frozen=True):
    """A place where a problem shows. `steadyspan explain --trace` opens it."""

    trace_id: str
    span_id: str
    agent: str | None
    turn: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Problem:
    """Something that went wrong in some runs. None means unknown, or not of this kind.

    It is a flat dataclass, as pandas and Polars take a list of those.
    """

    kind: Kind
    title: str  # It holds names, and no text from a call.
    runs: int  # How many runs have it.
    calls: int | None  # Calls that failed, missed the cache, or gave a large result.
    tokens: int  # What it is charged. No other problem is charged these.
    cost_usd: float | None  # On the models that have a price.
    unpriced_tokens: int  # Those of `tokens` that `cost_usd` leaves out.
    suggestion: str  # What to do about it.
    pattern: str | None  # Of a `stuck` problem.
    tool: str | None
    cause: str | None
    fingerprint: str | None
    message: str | None = None  # The error with its varying parts masked, if content was asked for.
    model: str | None
    service: str | None
    agent: str | None
    turns: int | None  # The number of turns of a `turn_cap`.
    recovered_runs: int | None  # Runs in which the agent got past it.
    retried_runs: int | None  # Runs in which the very call that failed was made again.
    retry_worked_runs: int | None  # Those of them in which that worked.
    stuck_runs: int | None  # Runs that got stuck on this error. Their waste goes to a `stuck` problem.
    first_seen: datetime | None
    last_seen: datetime | None
    failure_rate: float | None  # The share of runs with it that failed. It need not be the cause.
    failure_rate_without: float | None  # The share of the other runs that failed.
    failure_gap_low: float | None  # Of a 95% interval (Newcombe's) for the difference.
    failure_gap_high: float | None  # Its other end.
    example_trace_id: str  # The example is in the run that was charged most.
    example_span_id: str
    example_agent: str | None
    example_turn: int

    @property
    def example(self) -> Example:
        return Example(self.example_trace_id, self.example_span_id, self.example_agent, self.example_turn)

    @property
    def key(self) -> Key:
        key = Key(*(getattr(self, name) for name in Key._fields))
        return key._replace(pattern=None) if self.kind == "error" else key  # `to_fix` may give it a pattern.

    def to_dict(self) -> dict[str, Any]:
        """As in the JSON report."""
        shown = {name: getattr(self, name) for name in _JSON_FIELDS}
        if self.message is None:
            del shown["message"]
        return shown | {"example": self.example}


def priority(tokens: int, runs: int) -> float:
    """One bad run says less about the next runs than many do, so it counts for a third of its tokens."""
    return tokens * (runs / (runs + 2))


_JSON_FIELDS = [field.name for field in fields(Problem) if not field.name.startswith("example_")]
