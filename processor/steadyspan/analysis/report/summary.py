"""Adds runs up: what goes wrong, where, what it costs, and which fix would save the most."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from steadyspan.analysis.figures import dollars, moment, plural, share
from steadyspan.analysis.findings import Findings
from steadyspan.analysis.problems.joined import to_fix
from steadyspan.analysis.problems.problem import Problem
from steadyspan.analysis.problems.words import CONTENT_HINT
from steadyspan.metrics.prices import Prices
from steadyspan.runs.report import RunReport
from steadyspan.verdict import STATES, State, Suspect, Verdict

Severity: TypeAlias = tuple[int, int, bool, int]  # The worse run has the greater.

TOP = 5  # Problems, agents and tools that a text lists.

_MAX_NAMES = 1000  # Names come from spans, and some hold an id. Each takes about 10 KB.
_OTHERS = "(others)"


@dataclass(frozen=True, kw_only=True, slots=True)
class Run:
    """One entry of a report. It is a flat dataclass, as pandas and Polars take a list of those."""

    trace_id: str  # In hex. A run that lies in several traces has the ids of the last.
    root_span_id: str | None  # Unknown if the root never came.
    service: str | None  # The resource's `service.name`.
    agent: str | None  # The first to take a step.
    start: datetime | None  # In UTC. Unknown if its steps have no times.
    seconds: float | None  # How long it took.
    failed: bool  # By its label, or else by its root's status or `failure_attribute`.
    state: State
    pattern: str
    confidence: float
    recovered: bool
    turns: int
    input_tokens: int
    output_tokens: int
    wasted_tokens: int  # From the onset of trouble until progress resumed.
    cost_usd: float | None  # On the models that have a price.
    wasted_usd: float | None  # The same share of that as of its tokens.
    signals: list[str]
    evidence: str | None
    suggestion: str | None
    suspect_agent: str | None = None
    suspect_tool: str | None = None
    suspect_turn: int | None = None
    suspect_span_id: str | None = None
    suspect_error_type: str | None = None
    cause: str | None  # Of the error that the agent kept meeting, if any.
    fingerprint: str | None  # Of that error.
    suspect_source: str | None = None

    @property
    def suspect(self) -> Suspect | None:
        return (
            Suspect(*(getattr(self, name) for name in _SUSPECT_FIELDS)) if self.suspect_error_type else None
        )

    @property
    def storm_cause(self) -> str | None:
        """Storms with different causes need different fixes."""
        return self.cause if self.pattern == "retry_storm" else None

    @property
    def severity(self) -> Severity:
        return severity(self, self.failed)

    @classmethod
    def of(cls, report: RunReport, prices: Prices) -> "Run":
        cost, wasted = prices.of_run(report) or (None, None)
        suspect, start = report.verdict.suspect, moment(report.start_ns // 10**9)
        return cls(
            trace_id=f"{report.trace_id:032x}",
            root_span_id=None if report.root_id is None else f"{report.root_id:016x}",
            service=report.service,
            agent=report.agent,
            start=start,
            seconds=max(0, report.end_ns - report.start_ns) / 1e9 if start else None,
            failed=report.failed,
            cost_usd=cost and round(cost, 8),
            wasted_usd=wasted and round(wasted, 8),
            signals=list(report.verdict.signals),
            **{name: getattr(report.verdict, name) for name in _VERDICT_FIELDS},
            **dict(zip(_SUSPECT_FIELDS, msgspec.structs.astuple(suspect), strict=True) if suspect else ()),
        )

    def to_dict(self) -> dict[str, Any]:
        """As in the JSON report."""
        return {name: getattr(self, name) for name in _JSON_FIELDS}


def severity(judged: Run | Verdict, failed: bool) -> Severity:
    return STATES.index(judged.state), judged.wasted_tokens, failed, judged.turns


RUN_FIELDS = [field.name for field in fields(Run)]
_SUSPECT_FIELDS = [f"suspect_{name}" for name in Suspect.__struct_fields__]
_JSON_FIELDS = list(dict.fromkeys("suspect" if name in _SUSPECT_FIELDS else name for name in RUN_FIELDS))
_VERDICT_FIELDS = sorted(set(RUN_FIELDS) & set(Verdict.__struct_fields__) - {"signals"})


class Totals(Struct, kw_only=True):
    """Totals of some runs. The costs leave out models without a price, and are None if all are such."""

    runs: int = 0
    unstable_runs: int = 0
    failed_runs: int = 0
    priced_runs: int = 0  # Those that the costs cover.
    turns: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    wasted_tokens: int = 0  # In unstable runs, and in those that only warned.
    cost_usd: float | None = None
    wasted_usd: float | None = None
    # Only this waste is claimed or ranked first, as a warning is often no trouble at all.
    unstable_wasted_tokens: int = 0
    unstable_wasted_usd: float | None = None
    warning_wasted_tokens: int = 0

    def add(self, run: Run) -> None:
        unstable = run.state == "unstable"
        self.runs += 1
        self.unstable_runs += unstable
        self.failed_runs += run.failed
        self.turns += run.turns
        self.input_tokens += run.input_tokens
        self.output_tokens += run.output_tokens
        self.wasted_tokens += run.wasted_tokens
        self.unstable_wasted_tokens += run.wasted_tokens * unstable
        self.warning_wasted_tokens = self.wasted_tokens - self.unstable_wasted_tokens
        if run.cost_usd is not None:
            self.priced_runs += 1
            self.cost_usd = _plus(self.cost_usd, run.cost_usd)
            self.wasted_usd = _plus(self.wasted_usd, run.wasted_usd)
            self.unstable_wasted_usd = _plus(self.unstable_wasted_usd, run.wasted_usd if unstable else 0)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def wasted_dollars(self) -> str:
        """In unstable runs, with a plus sign if some runs have no price."""
        more = self.unstable_wasted_tokens and 0 < self.priced_runs < self.runs
        return dollars(self.unstable_wasted_usd) + ("+" if more else "")


def _plus(total: float | None, usd: float | None) -> float:
    return round((total or 0.0) + (usd or 0.0), 8)


class Fix(Totals, kw_only=True):
    """The runs with one pattern on one tool, or, where no tool is suspected, in one agent."""

    pattern: str
    tool: str | None
    agent: str | None
    cause: str | None  # Of a retry storm's error.
    example: Run  # The worst of them. Its suggestion stands for them all.


class Summary:
    """The aggregate of any number of runs, in bounded memory."""

    def __init__(self, *, has_content: bool = False, findings: Findings | None = None) -> None:
        self.findings = findings or Findings()
        self.has_content = has_content
        self.problems: list[Problem] = []  # The first of them, in rank order. `Survey` fills these two in.
        self.problem_count = 0
        self.total = Totals()
        self.states = dict.fromkeys(STATES, 0)
        self.partial_runs = 0
        self._patterns: dict[str, Totals] = defaultdict(Totals)
        self._agents: dict[str, Totals] = {}
        self._tools: dict[str, Totals] = {}
        self._fixes: dict[tuple[str | None, ...], Fix] = {}

    def add(self, run: Run) -> None:
        self.total.add(run)
        self.states[run.state] += 1
        self.partial_runs += "partial" in run.signals
        self._patterns[run.pattern].add(run)
        if run.state == "stable":
            return
        suspect = run.suspect or Suspect()
        agent = _count(self._agents, suspect.agent or run.agent, run)
        tool = _count(self._tools, suspect.tool, run)
        fix = Fix(
            pattern=run.pattern, tool=tool, agent=None if tool else agent, cause=run.storm_cause, example=run
        )
        fix = self._fixes.setdefault((fix.pattern, fix.tool, fix.agent, fix.cause), fix)
        fix.add(run)
        if run.severity > fix.example.severity:
            fix.example = run

    @property
    def patterns(self) -> dict[str, Totals]:
        return _ranked(self._patterns.items())

    @property
    def agents(self) -> dict[str, Totals]:
        """The suspects of runs that were not stable."""
        return _ranked(self._agents.items())

    @property
    def tools(self) -> dict[str, Totals]:
        return _ranked(self._tools.items())

    @property
    def fixes(self) -> list[Fix]:
        return sorted(self._fixes.values(), key=_rank)

    @property
    def to_fix(self) -> list[Problem]:
        """The problems as a person is shown them."""
        return to_fix(self.problems)

    @property
    def to_fix_count(self) -> int:
        return self.problem_count - len(self.problems) + len(self.to_fix)

    @property
    def unexplained_failures(self) -> int:
        """Runs that failed with no instability seen."""
        return self._patterns.get("healthy", Totals()).failed_runs

    def headline(self) -> str:
        states = ", ".join(f"{count:,} {state}" for state, count in reversed(self.states.items()))
        failed = f"; {self.total.failed_runs:,} failed" if self.total.failed_runs else ""
        return f"{plural(self.total.runs, 'run')}: {states}{failed}"

    def spending(self) -> str:
        total = self.total
        counts = {"input": total.input_tokens, "output": total.output_tokens}
        known = " and ".join(f"{count:,} {side}" for side, count in counts.items() if count)
        spent = f"{known} tokens" if known else "with no token counts"
        cost = "" if total.cost_usd is None else f", {dollars(total.cost_usd)}"
        cost += "+" if cost and total.priced_runs < total.runs else ""
        return f"{plural(total.turns, 'turn')}, {spent}{cost}"

    def waste(self) -> list[str]:
        total = self.total
        if not total.tokens:
            return ["Waste is unknown, as the spans have no token counts"]
        wasted, doubted = (
            f"{tokens:,} tokens ({share(tokens, total.tokens)})"
            for tokens in (total.unstable_wasted_tokens, total.warning_wasted_tokens)
        )
        cost = "" if total.cost_usd is None else f", {total.wasted_dollars}"
        doubt = [f"In doubt, in runs that only warned: {doubted}"] if total.warning_wasted_tokens else []
        return [f"Wasted in unstable runs: {wasted}{cost}", *doubt]

    def problem_notes(self, shown: int = TOP) -> list[str]:
        """What a list of the first problems leaves out."""
        notes = [] if self.problems else ["No recurring problem was found."]
        if (count := self.to_fix_count) > shown:
            listed = (
                "all" if len(self.problems) == self.problem_count else f"the first {len(self.problems):,}"
            )
            notes.append(f"These are {shown:,} of {count:,} problems. `--format json` lists {listed}.")
        if not self.has_content and any(problem.fingerprint for problem in self.to_fix[:shown]):
            notes.append(CONTENT_HINT)
        return notes

    def caveats(self) -> list[str]:
        """What a reader must know so as not to be misled by the totals."""
        total, notes = self.total, []
        if not total.runs:
            return ["No agent runs were found. `steadyspan doctor` says what these spans lack."]
        if quiet := self.unexplained_failures:
            notes.append(
                f"{share(quiet, total.failed_runs)} of failed runs ({quiet:,} of {total.failed_runs:,}) are "
                "unexplained by a pattern: healthy means that no instability was seen, not that the answer "
                "was right."
            )
        if total.warning_wasted_tokens:
            notes.append(
                "Tokens in doubt are those of runs that only warned, which may have been at useful work."
            )
        if unpriced := total.runs - total.priced_runs:
            notes.append(f"Costs leave out {plural(unpriced, 'run')} with no known price or token count.")
        if self.partial_runs:
            notes.append(f"Spans were missing from {plural(self.partial_runs, 'run')}, judged on the rest.")
        return notes

    def to_dict(self) -> dict[str, Any]:
        """The totals of all runs, and the same totals by name in `patterns`, `agents` and `tools`.

        `states`, `unexplained_failed_runs` and `partial_runs` count runs. `problems` has the first 1,000 of
        `problem_count`. `fixes` groups the runs that were not stable by pattern and by tool or agent, each
        with an `example`. With `--findings`, `findings` groups the model's suspects.
        """
        return {
            **msgspec.structs.asdict(self.total),
            "unexplained_failed_runs": self.unexplained_failures,
            "partial_runs": self.partial_runs,
            "states": self.states,
            "patterns": self.patterns,
            "agents": self.agents,
            "tools": self.tools,
            "fixes": [msgspec.structs.asdict(fix) | {"example": fix.example.to_dict()} for fix in self.fixes],
            "problem_count": self.problem_count,
            "problems": [problem.to_dict() for problem in self.problems],
            **({"findings": self.findings.to_dict()} if self.findings else {}),
        }


def _count(groups: dict[str, Totals], name: str | None, run: Run) -> str | None:
    if name:
        name = name if name in groups or len(groups) < _MAX_NAMES else _OTHERS
        groups.setdefault(name, Totals()).add(run)
    return name


def _rank(totals: Totals) -> tuple[int, int, int, int]:
    return -totals.unstable_wasted_tokens, -totals.unstable_runs, -totals.warning_wasted_tokens, -totals.runs


def _ranked(groups: Iterable[tuple[str, Totals]]) -> dict[str, Totals]:
    return dict(sorted(groups, key=lambda item: (_rank(item[1]), item[0])))
