"""What a report says of one problem."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from msgspec import Struct

Kind: TypeAlias = Literal["error", "stuck", "cache_miss", "large_result", "turn_cap"]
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
    runs: int
    calls: int | None  # That failed, missed the cache, or gave a large result.
    tokens: int  # No other problem is charged these.
    cost_usd: float | None  # On the models that have a price.
    unpriced_tokens: int  # Those of `tokens` that `cost_usd` leaves out.
    suggestion: str
    pattern: str | None
    tool: str | None
    cause: str | None
    fingerprint: str | None
    message: str | None = None  # The error with its varying parts masked, if content was asked for.
    model: str | None
    service: str | None
    agent: str | None
    turns: int | None  # The cap.
    recovered_runs: int | None  # In which the agent got past it.
    retried_runs: int | None  # In which the very call that failed was made again,
    retry_worked_runs: int | None  # and in which that worked.
    stuck_runs: int | None  # That got stuck on this error. Their waste is charged to a `stuck` problem.
    first_seen: datetime
    last_seen: datetime
    # The share of runs that failed, with and without the problem, and a 95% interval for the difference.
    failure_rate: float | None
    failure_rate_without: float | None
    failure_gap_low: float | None
    failure_gap_high: float | None
    example_trace_id: str
    example_span_id: str
    example_agent: str | None
    example_turn: int

    @property
    def example(self) -> Example:
        return Example(self.example_trace_id, self.example_span_id, self.example_agent, self.example_turn)

    @property
    def key(self) -> Key:
        return Key(*(getattr(self, name) for name in Key._fields))

    def to_dict(self) -> dict[str, Any]:
        """As in the JSON report."""
        shown = {name: getattr(self, name) for name in _JSON_FIELDS}
        if self.message is None:
            del shown["message"]
        return shown | {"example": self.example}


_JSON_FIELDS = [field.name for field in fields(Problem) if not field.name.startswith("example_")]
