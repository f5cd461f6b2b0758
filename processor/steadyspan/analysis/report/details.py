"""What the page shows of a run once it is opened."""

from collections.abc import Sequence
from itertools import groupby

from msgspec import Struct

from steadyspan.analysis.report.actions import Action, actions
from steadyspan.analysis.report.entries import Entry, agent_name, entry, status
from steadyspan.analysis.report.folding import fold, shorten, sum_up_plain_calls
from steadyspan.analysis.report.summary import Run
from steadyspan.analysis.turns import Turn, turns
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings

MAX_ROWS = 300
_NAMED_CALLS = 6  # In the label of a turn.


class Detail(Struct, array_like=True):
    """templates/data.js names these fields in the same order. Lists of like values compress best."""

    evidence: str | None
    suggestion: str | None
    confidence: float
    recovered: bool
    suspect: str | None
    signals: list[str]
    seconds: int
    wasted_usd: float | None
    root_span_id: str | None
    thresholds: tuple[float, float]  # The energies for `warning` and `unstable`.
    agents: list[str]
    marks: dict[str, int]  # The place of the turn with the onset, the alarm and so on.
    story: list[tuple[int, int, Entry]]  # Each with the places of its first and last turn.
    other_spans: str  # The keys of the spans above the steps.
    # For each turn:
    agent_places: list[int]
    numbers: list[int]
    tokens: list[int]
    energies: list[float | None]
    labels: list[str]
    spans: list[str]


def detail(run: Run, report: RunReport, steps: Sequence[JudgedStep], settings: Settings) -> Detail:
    rows = turns(steps, report.verdict)
    done, own = actions(rows), settings.for_agent(run.suspect_agent or run.agent)
    by_turn = [list(group) for _, group in groupby(done, lambda action: id(action.turn))]
    agents = {name: at for at, name in enumerate(dict.fromkeys(row.agent for row in rows))}
    spans = [{call.span_id for call in (row.model, *row.calls) if call} for row in rows]
    above = {span for step in steps for span in (step.record.span_id, step.record.parent_id)}
    return Detail(
        run.evidence,
        run.suggestion,
        round(run.confidence, 2),
        run.recovered,
        str(run.suspect) if run.suspect else None,
        run.signals,
        round(run.seconds or 0),
        run.wasted_usd and round(run.wasted_usd, 4),
        run.root_span_id,
        (own.warning_energy, own.unstable_energy),
        list(map(agent_name, agents)),
        {mark: at for at, group in enumerate(by_turn) for action in group for mark in action.marks},
        story(rows, done),
        _keys(above.difference(*spans, {0})),
        [agents[row.agent] for row in rows],
        [row.turn for row in rows],
        [row.tokens for row in rows],
        [row.energy and round(row.energy, 1) for row in rows],
        list(map(_label, by_turn)),
        list(map(_keys, spans)),
    )


def story(rows: Sequence[Turn], done: Sequence[Action]) -> list[tuple[int, int, Entry]]:
    places = {id(row): at for at, row in enumerate(rows)}
    folded = shorten(sum_up_plain_calls(fold(done)), MAX_ROWS)
    return [(places[id(row.actions[0].turn)], places[id(row.actions[-1].turn)], entry(row)) for row in folded]


def _label(of_turn: Sequence[Action]) -> str:
    names = [f"{action.name} {status(action)}".rstrip() for action in of_turn if action.kind != "user"]
    more = len(names) - _NAMED_CALLS
    return ", ".join(names[:_NAMED_CALLS]) + (f" and {more:,} more" if more > 0 else "")


def _keys(span_ids: set[int]) -> str:
    """Half a span id is enough to find it again, and ids are most of the page's size. See data.js."""
    return "".join(f"{(span_id >> 32 ^ span_id) & 0xFFFFFFFF:08x}" for span_id in sorted(span_ids))
