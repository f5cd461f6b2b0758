"""Adds up an agent's or a run's steps, and makes the verdict on them."""

from collections import Counter
from typing import Any, Final

from msgspec import Struct, structs

from steadyspan.patterns.diagnose import Finding
from steadyspan.runs.report import Model, RunReport, Usage
from steadyspan.runs.sequence import Sequence
from steadyspan.verdict import STATES, Suspect, Verdict

MAX_NAMES: Final = 64  # Of models, and of idle agents, in one run.
PARTIAL: Final = 8

_TOKENS: Final = ("input_tokens", "output_tokens", "wasted_tokens")
_SIGNAL_NAMES: Final = ("tokens", "tools", "content", "partial")
_SIGNALS: Final = [tuple(n for bit, n in enumerate(_SIGNAL_NAMES) if bits >> bit & 1) for bits in range(16)]


class Totals(Struct, eq=False, gc=False):
    """What an invocation or a whole run has come to so far."""

    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    wasted_tokens: int = 0
    signals: int = 0  # A bit for each of `_SIGNAL_NAMES`.
    worst: Finding | None = None
    troubled: Sequence | None = None  # The sequence that `worst` is about, for as long as it can recover.
    recovered: bool = False  # Holds once `troubled` has been let go.

    @classmethod
    def of(cls, verdict: Verdict) -> "Totals":
        counts = verdict.turns, verdict.input_tokens, verdict.output_tokens, verdict.wasted_tokens
        return cls(*counts, _SIGNALS.index(verdict.signals), Finding.of(verdict), None, verdict.recovered)

    def take(self, finding: Finding, sequence: Sequence, stretch_tokens: int, added_tokens: int) -> None:
        """Take in a step's finding, with the tokens of its stretch, and those of them that are new waste."""
        worst, is_same_agent = self.worst, sequence is self.troubled
        self.wasted_tokens += added_tokens
        if worst and is_same_agent and worst.state == 2 and worst.last_turn < (finding.suspect.turn or 0):
            return  # An agent that gets stuck twice is described by the first time.
        self.note(finding, sequence)
        replaces = worst and self.worst is finding and (is_same_agent or finding.state > worst.state)
        if worst and replaces and finding.suspect != worst.suspect:
            self.wasted_tokens = stretch_tokens  # The waste begins at the onset that the verdict names.
        elif self.worst is finding:  # Another stretch may have come between, and skipped some of its turns.
            self.wasted_tokens = max(self.wasted_tokens, stretch_tokens)

    def note(self, finding: Finding, sequence: Sequence | None, recovered: bool = False) -> None:
        """Keep a finding if it is the worst so far."""
        if self.worst is None or finding.outranks(self.worst):
            self.worst, self.troubled, self.recovered = finding, sequence, recovered

    def add(self, other: "Totals") -> None:
        self.turns += other.turns
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.wasted_tokens += other.wasted_tokens
        self.signals |= other.signals
        if other.worst:
            self.note(other.worst, other.troubled, other.recovered)

    def freeze(self) -> None:
        """Let go of the troubled sequence, so that its memory can be freed."""
        self.troubled, self.recovered = None, self._has_recovered()

    def _has_recovered(self) -> bool:
        return self.recovered if self.troubled is None else self.troubled.has_recovered()

    def verdict(
        self, signals: int = 0, suspect: Suspect | None = None, now: Finding | None = None
    ) -> Verdict:
        """`suspect` is for a failure, and replaces a pattern's onset. `now` replaces the worst finding."""
        turns, read, written = self.turns, self.input_tokens, self.output_tokens
        seen = _SIGNALS[self.signals | signals]
        if (finding := now or self.worst) is None:
            return Verdict(
                turns=turns, input_tokens=read, output_tokens=written, signals=seen, suspect=suspect
            )
        return Verdict(
            state=STATES[finding.state],
            pattern=finding.pattern,
            confidence=finding.confidence,
            recovered=not now and self._has_recovered(),
            turns=turns,
            input_tokens=read,
            output_tokens=written,
            wasted_tokens=min(self.wasted_tokens, read + written),
            signals=seen,
            evidence=finding.words.evidence,
            suggestion=finding.words.suggestion,
            nudge=finding.words.nudge,
            suspect=suspect or finding.suspect,
            cause=finding.cause,
            fingerprint=finding.fingerprint,
        )


def merged_verdict(
    *parts: Verdict, signals: int = 0, suspect: Suspect | None = None, now: Verdict | None = None
) -> Verdict:
    """The verdict on separate parts of one run: their sums, and the worst trouble of any or that of `now`."""
    totals = Totals()
    for part in parts:
        totals.add(Totals.of(part))
    return totals.verdict(signals, suspect, Finding.of(now) if now else None)


def merged_report(earlier: RunReport, later: RunReport) -> RunReport:
    """One report for two parts of a run that were judged apart, and so `partial`."""
    usage: dict[Model | None, Usage] = {}
    for model, spent in (*earlier.usage.items(), *later.usage.items()):
        usage.setdefault(model if model in usage or len(usage) < MAX_NAMES else None, Usage()).add(spent)
    failed = next((part.verdict.suspect for part in (later, earlier) if part.failed), None)
    return structs.replace(
        earlier if earlier.root_id else later,
        agent=earlier.agent or later.agent,
        start_ns=min(earlier.start_ns, later.start_ns),
        end_ns=max(earlier.end_ns, later.end_ns),
        verdict=merged_verdict(earlier.verdict, later.verdict, signals=PARTIAL, suspect=failed),
        usage=usage,
        agents=dict((Counter(earlier.agents) + Counter(later.agents)).most_common(MAX_NAMES)),
        calls=earlier.calls.followed_by(later.calls),
    )


def difference(whole: RunReport, parts: list[RunReport]) -> RunReport:
    """What a report counts that earlier ones of the same run did not."""
    usage = {model: structs.replace(spent) for model, spent in whole.usage.items()}
    counts = Counter({name: getattr(whole.verdict, name) for name in _TOKENS})
    seen = Counter[str | None]()  # Invocations by agent, as their states may have changed since.
    for part in parts:
        counts.subtract({name: getattr(part.verdict, name) for name in _TOKENS})
        for model in part.usage.keys() & usage.keys():
            usage[model].add(part.usage[model], -1)
        for (agent, _, _), count in part.agents.items():
            seen[agent] += count
    agents = {}
    for key, count in whole.agents.items():
        agents[key], seen[key[0]] = max(0, count - seen[key[0]]), max(0, seen[key[0]] - count)
    tokens: dict[str, Any] = {name: max(0, count) for name, count in counts.items()}
    usage = {model: spent for model, spent in usage.items() if min(structs.astuple(spent)) >= 0}
    calls = whole.calls.beyond([part.calls for part in parts])
    return structs.replace(
        whole, verdict=structs.replace(whole.verdict, **tokens), usage=usage, agents=agents, calls=calls
    )
