"""What is reported of a run."""

from typing import Any, Final, TypeAlias

from msgspec import Struct, field

from steadyspan.attribution.candidates import Candidates
from steadyspan.dialects.step import Step
from steadyspan.kernels.stability import name_bytes
from steadyspan.runs.calls import Calls
from steadyspan.verdict import State, Verdict

# Some models cost more for a request above one of these sizes, so such requests are added up apart.
SIZE_BANDS: Final = (32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288)

Model: TypeAlias = tuple[str | None, str | None, int]  # Its provider, its name, and the band of its requests.


class Usage(Struct, gc=False):
    """What a run spent on one model. Cached tokens are part of `input_tokens`."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    @classmethod
    def of(cls, step: Step) -> "Usage":
        return cls(1, step.input_tokens, step.output_tokens, step.cache_read_tokens, step.cache_write_tokens)

    def add(self, other: "Usage", times: Any = 1) -> None:
        """Fractions of a token are kept, so that a sum of shares costs what the shares do."""
        self.calls += other.calls * times
        self.input_tokens += other.input_tokens * times
        self.output_tokens += other.output_tokens * times
        self.cache_read_tokens += other.cache_read_tokens * times
        self.cache_write_tokens += other.cache_write_tokens * times


class RunReport(Struct, kw_only=True):
    """A run as it stood when its root ended, or when it expired."""

    trace_id: int  # If the run spans several traces, the last.
    root_id: int | None  # None if the root never came.
    service: str | None
    agent: str | None  # The first agent to take a step.
    start_ns: int
    end_ns: int
    failed: bool
    verdict: Verdict
    usage: dict[Model | None, Usage]
    agents: dict[tuple[str | None, State, str], int]  # Invocations by agent name, state and pattern.
    calls: Calls = field(default_factory=Calls)
    candidates: Candidates | None = None  # Only from files, where a label can say later that it failed.
    # If a later report may replace this one, metrics wait this long and then for their next export.
    wait_seconds: float | None = None

    def size(self) -> int:
        """The bytes that it takes, at most."""
        models = sum(100 + name_bytes(key[0]) + name_bytes(key[1]) for key in self.usage if key)
        agents = sum(100 + name_bytes(agent) for agent, _, _ in self.agents)
        texts = 3 * name_bytes(self.verdict.evidence) + name_bytes(self.service)
        return 720 + texts + models + agents + self.calls.size()


# A report, and the earlier ones of the same run that it replaces.
Update: TypeAlias = tuple[RunReport, tuple[RunReport, ...]]
