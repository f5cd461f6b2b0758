"""Token counts."""

from typing import TypeAlias

from msgspec import Struct

from steadyspan.dialects.step import Step

Model: TypeAlias = tuple[str | None, str | None]  # Its provider and its name.


class Usage(Struct, gc=False):
    """What a run spent on one model. Cached tokens are part of `input_tokens`."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @classmethod
    def of(cls, step: Step, calls: int = 1) -> "Usage":
        return cls(
            calls, step.input_tokens, step.output_tokens, step.cache_read_tokens, step.cache_write_tokens
        )

    def add(self, other: "Usage") -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cache_read_tokens += other.cache_read_tokens
        self.cache_write_tokens += other.cache_write_tokens
