"""A row in words. The terminal and the page both show these, and so say the same."""

from collections.abc import Sequence

from msgspec import Struct

from steadyspan.analysis.figures import plural
from steadyspan.analysis.report.actions import Action
from steadyspan.analysis.report.folding import Row, results, sameness, variants
from steadyspan.verdict import STATES, State


class Item(Struct, array_like=True, omit_defaults=True):
    """One action, or one place in a repeat. templates/data.js names these fields in the same order."""

    kind: str
    name: str
    status: str = ""  # "pending", or "✗" and the cause of a failure.
    note: str = ""  # Such as "the same call, the same error, 12 times".
    who: str = ""  # In a cycle of several agents.
    texts: tuple[str, ...] = ()
    results: tuple[tuple[str, str], ...] = ()  # Each with a label, if there were different ones.
    left_out: int = 0  # Texts, before the last.


class Entry(Struct, array_like=True, omit_defaults=True):
    """templates/data.js names these fields in the same order."""

    agent: str
    turns: str
    tokens: int
    state: State
    items: tuple[Item, ...] = ()
    heading: str = ""  # Of a cycle, or of a stretch that is only summed up.
    marks: str = ""  # Such as "onset at turn 4, alarm at turn 9".


def entry(row: Row) -> Entry:
    turns = row.turns
    agents = {turn.agent for turn in turns}
    made = Entry(
        plural(len(agents), "agent") if len(agents) > 1 else agent_name(turns[0].agent),
        row.turn_range or "…",
        sum(action.tokens for action in row.actions),
        max((turn.state for turn in turns), key=STATES.index),
        marks=", ".join(f"{mark} at turn {one.turn.turn}" for one in row.actions for mark in one.marks),
    )
    if row.period == 1:
        made.items = (_item(row.actions, row.summary),)
        return made
    made.heading, made.items = row.summary, tuple(_item(one, sameness(one)) for one in row.cycle)
    for item, repeats in zip(made.items, row.cycle, strict=True) if len(agents) > 1 else ():
        numbers = Row(repeats).turn_range
        item.who = agent_name(repeats[0].turn.agent) + (f", turns {numbers}" if numbers else "")
    return made


def agent_name(agent: str | None) -> str:
    return agent or "(unnamed)"


def status(action: Action) -> str:
    return f"✗ {action.cause or 'failed'}" if action.failed else "pending" * (action.outcome == "pending")


def _item(repeats: Sequence[Action], note: str) -> Item:
    last = repeats[-1]
    item = Item(last.kind, last.name, status(last), note)
    if len(repeats) == 1 and last.like:
        what = "error" if last.failed else "call and result" if last.kind == "call" else "text"
        item.note = f"the same {what} as in turn {last.like.turn}"
    if last.text is None and last.result is None:
        return item
    texts, item.left_out = variants(repeats)
    item.texts = tuple(texts) or ("(no text)",) * (last.kind != "call" and last.text == "")
    is_varied = len({one.fingerprint or one.result_id for one in repeats}) > 1
    for action, count in results(repeats):
        if action.result is not None:
            label = "" if not is_varied else f"×{count:,}: " if action.failed else "last: "
            item.results += ((label, action.result or ("(no message)" if action.failed else "(no output)")),)
    return item
