"""What steadyspan concludes about an agent or a run."""

from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

State: TypeAlias = Literal["stable", "warning", "unstable"]
STATES: tuple[State, ...] = ("stable", "warning", "unstable")

Attributes: TypeAlias = dict[str, str | bool | int | float | tuple[str, ...]]

# Every key that steadyspan writes, as declared in semconv/registry/attributes.yaml.
OUR_KEYS = frozenset(
    f"steadyspan.{name}"
    for name in (
        *("state", "turn", "growth_ratio", "energy", "drift", "redundancy", "pattern", "confidence"),
        *("scope", "recovered", "turns", "tokens.input", "tokens.output", "tokens.wasted", "signals"),
        *("evidence", "suggestion", "suspect.agent", "suspect.tool", "suspect.turn", "suspect.span_id"),
        *("suspect.error_type", "suspect.source", "outcome", "error.cause", "error.fingerprint"),
    )
)


class Suspect(Struct, frozen=True):
    """Who began the trouble, when, and what kind of error it was."""

    agent: str | None = None
    tool: str | None = None
    turn: int | None = None
    span_id: str | None = None
    error_type: str = "unknown"
    source: Literal["rules", "model"] = "rules"  # Only `steadyspan judge` asks a model.

    def to_attributes(self) -> Attributes:
        fields = msgspec.structs.asdict(self).items()
        return {f"steadyspan.suspect.{field}": value for field, value in fields if value is not None}

    def __str__(self) -> str:
        named = {"agent": self.agent, "tool": self.tool, "turn": self.turn, "span": self.span_id}
        known = [f"{label} {value}" for label, value in named.items() if value is not None]
        return ", ".join([*known, self.error_type]) + (" (by a model)" if self.source == "model" else "")


class Verdict(Struct, frozen=True, kw_only=True):
    """The worst state reached, with its explanation. `healthy` means that no instability was seen."""

    state: State = "stable"
    pattern: str = "healthy"
    confidence: float = 0.0
    recovered: bool = False
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    wasted_tokens: int = 0
    signals: tuple[str, ...] = ()
    evidence: str | None = None
    suggestion: str | None = None
    nudge: str | None = None  # A sentence to hand to the model. It is not a span attribute.
    suspect: Suspect | None = None
    cause: str | None = None  # Of the error, if the pattern is one of failures.
    fingerprint: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """The verdict as plain values, ready for JSON."""
        values: dict[str, Any] = msgspec.to_builtins(self)
        return values

    def to_attributes(self, scope: Literal["agent", "run"] = "run") -> Attributes:
        """The verdict as span attributes."""
        attributes: Attributes = {
            "steadyspan.scope": scope,
            "steadyspan.state": self.state,
            "steadyspan.pattern": self.pattern,
            "steadyspan.confidence": self.confidence,
            "steadyspan.recovered": self.recovered,
            "steadyspan.turns": self.turns,
            "steadyspan.tokens.input": self.input_tokens,
            "steadyspan.tokens.output": self.output_tokens,
            "steadyspan.tokens.wasted": self.wasted_tokens,
            "steadyspan.signals": self.signals,
        }
        if self.evidence and self.suggestion:
            attributes["steadyspan.evidence"] = self.evidence
            attributes["steadyspan.suggestion"] = self.suggestion
        if self.cause and self.fingerprint:
            attributes["steadyspan.error.cause"] = self.cause
            attributes["steadyspan.error.fingerprint"] = self.fingerprint
        if self.suspect:
            attributes |= self.suspect.to_attributes()
        return attributes

    def __str__(self) -> str:
        tokens = self.input_tokens + self.output_tokens
        lines = [
            f"{self.state}: {self.pattern}" + (", since recovered" if self.recovered else ""),
            f"  {self.turns:,} turns, {tokens:,} tokens, {self.wasted_tokens:,} wasted",
        ]
        if self.evidence:
            lines += [f"  evidence: {self.evidence}", f"  suggestion: {self.suggestion}"]
        if self.suspect:
            lines.append(f"  suspect: {self.suspect}")
        return "\n".join(lines)
