"""Prints what an agent did, in a screen or two."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from steadyspan.analysis.figures import plural
from steadyspan.analysis.report.actions import Action
from steadyspan.analysis.report.excerpts import clip
from steadyspan.analysis.report.folding import (
    Row,
    fold,
    results,
    sameness,
    shorten,
    sum_up_plain_calls,
    variants,
)
from steadyspan.analysis.terminal import STATE_STYLES, printable
from steadyspan.verdict import STATES

_MAX_LINES, _MAX_QUOTED_LINES = 40, 90
_MAX_NAME = 24
_MIN_WIDTH = 30  # For the text beside the columns, however narrow the terminal.
_SHARED_WIDTH = 80  # From here up, a call and its result can share a line.
_TO_THE_LEFT = ("Agent", "State")


def print_story(console: Console, done: Sequence[Action], *, is_quoted: bool, whole: bool) -> None:
    """`is_quoted`: the actions have their text. `whole`: a row for each action, with nothing folded."""
    if not done:
        return
    rows = [Row([action]) for action in done] if whole else sum_up_plain_calls(fold(done))
    headers = _headers(done)
    beside = sum(_widths(headers, [*rows, Row(list(done), 0)]).values()) + 2 * len(headers)
    width, is_tight = max(console.width - beside, _MIN_WIDTH), False
    if not whole:
        limit = _MAX_QUOTED_LINES if is_quoted else _MAX_LINES
        is_tight = width >= _SHARED_WIDTH and sum(len(_lines(row, width, False)) for row in rows) > limit
        rows = shorten(rows, limit, lambda row: len(_lines(row, width, is_tight)))
    widths = _widths(headers, rows)
    console.print(_line(widths, {name: Text(name) for name in headers}, Text("What happened")), style="bold")
    for row in rows:
        cells = _cells(row)
        for text in _lines(row, width, is_tight):
            text.truncate(width, overflow="ellipsis")
            console.print(_line(widths, cells, text), soft_wrap=True)
            cells = {}
    if hints := " ".join(_hints(rows, is_quoted)):
        console.print(f"\n{hints}", style="dim")


def _hints(rows: Sequence[Row], is_quoted: bool) -> Iterator[str]:
    has_text = any(action.text_id or action.result_id for row in rows for action in row.actions)
    if has_text and not is_quoted:
        yield "--content shows each call and its result."
    elif is_quoted and not has_text:
        yield "These spans hold no content. `steadyspan doctor` says how to record it."
    if any(len(row.actions) > 1 for row in rows):
        yield "--all lists every step."


def _headers(done: Sequence[Action]) -> list[str]:
    """The columns that have something to say."""
    turns = [action.turn for action in done]
    only_figures = all(action.kind != "call" and action.text is None for action in done)
    wanted = {
        "Agent": len({turn.agent for turn in turns}) > 1,
        "Turn": True,
        "Tokens": any(turn.tokens for turn in turns),
        "Growth": only_figures and any(turn.growth_ratio for turn in turns),
        "Energy": only_figures and any(turn.energy for turn in turns),
        "State": any(turn.state != "stable" for turn in turns),
    }
    return [header for header, is_wanted in wanted.items() if is_wanted]


def _cells(row: Row) -> dict[str, Text]:
    """A row of several turns has their tokens in all, and the highest of their other figures."""
    turns, tokens = row.turns, sum(action.tokens for action in row.actions)
    agents = {turn.agent for turn in turns}
    state = max((turn.state for turn in turns), key=STATES.index)
    growth = max((turn.growth_ratio for turn in turns if turn.growth_ratio is not None), default=None)
    energy = max((turn.energy for turn in turns if turn.energy is not None), default=None)
    return {
        "Agent": Text(plural(len(agents), "agent") if len(agents) > 1 else _agent(row.actions[0])),
        "Turn": Text(row.turn_range or "…"),
        "Tokens": Text(f"{tokens:,}" if tokens else "", "dim"),
        "Growth": Text("" if growth is None else f"{growth:.2f}"),
        "Energy": Text("" if energy is None else f"{energy:.1f}"),
        "State": Text("" if state == "stable" else state, STATE_STYLES[state]),
    }


def _agent(action: Action) -> str:
    return clip(printable(action.turn.agent or "(unnamed)"), _MAX_NAME, keep_end=True)


def _widths(headers: Sequence[str], rows: Sequence[Row]) -> dict[str, int]:
    cells = [_cells(row) for row in rows]
    return {name: max(len(name), *(row[name].cell_len for row in cells)) for name in headers}


def _line(widths: dict[str, int], cells: dict[str, Text], last: Text) -> Text:
    padded = [cells.get(name, Text()) for name in widths]
    for cell, (name, width) in zip(padded, widths.items(), strict=True):
        cell.align("left" if name in _TO_THE_LEFT else "right", width)
    return Text("  ").join([*padded, last])


def _lines(row: Row, width: int, is_tight: bool) -> list[Text]:
    """`is_tight`: a call and its result share a line."""
    if not row.period:
        lines = [Text(clip(printable(row.summary), width), "italic")]
    elif len(row.actions) == 1:
        lines = _of_action(row.actions[0], width, is_tight)
    elif row.period == 1:
        lines = _of_repeats(row.actions, row.summary, width)
    else:
        lines, several = [Text(row.summary, "bold")], len({turn.agent for turn in row.turns}) > 1
        for repeats in row.cycle:
            who = f"{_agent(repeats[0])}, turns {Row(repeats).turn_range or '…'}: " if several else ""
            first, *rest = _of_repeats(repeats, sameness(repeats), width - 2)
            lines += [Text("│ ") + line for line in (Text(who) + first, *rest)]
    if marks := [f"{mark} at turn {action.turn.turn}" for action in row.actions for mark in action.marks]:
        lines.append(Text(f"▲ {', '.join(marks)}", "bold"))
    return lines


def _title(action: Action) -> Text:
    name = clip(printable(action.name), 2 * _MAX_NAME, keep_end=True)
    title = Text.assemble((name, "blue" if action.kind == "call" else "magenta"))
    if action.failed:
        title.append(f" ✗ {action.cause or 'failed'}", "red")
    elif action.outcome == "pending":
        title.append(" pending", "yellow")
    return title


def _of_repeats(repeats: Sequence[Action], summary: str, width: int) -> list[Text]:
    """One place in a repeat: its different calls, then its results."""
    lines = [_title(repeats[-1]) + Text(f": {summary}" if summary else "", "bold")]
    texts, left_out = variants(repeats)
    lines += [Text(f"  {clip(printable(text), width - 2)}") for text in texts]
    if left_out:
        lines.insert(-1, Text(f"  … {left_out:,} more", "italic"))
    is_varied = len({one.fingerprint or one.result_id for one in repeats}) > 1
    for action, count in results(repeats):
        which = "" if not is_varied else f"×{count:,}: " if action.failed else "last: "
        lines += _result(action, width, f"  → {which}")
    return lines


def _of_action(action: Action, width: int, is_tight: bool) -> list[Text]:
    asked = _title(action)
    if action.text or (action.text == "" and action.kind != "call"):
        text, room = printable(action.text) or "(no text)", width - asked.cell_len - 2
        asked.append(f"  {text if action.kind == 'call' else clip(text, room, keep_end=True)}")
    if action.failed or action.result is None or not is_tight:
        return [asked, *_result(action, width, "  → ")]
    # The call gets the room that a short result leaves, and at least three fifths of the line.
    needed = cell_len(action.result or "(no output)") + 4
    asked.truncate(max(width - needed, width * 3 // 5), overflow="ellipsis")
    return [asked + _result(action, width - asked.cell_len, "  → ")[0]]


def _result(action: Action, width: int, lead: str) -> list[Text]:
    """An error gets up to two lines."""
    if action.result is None:
        return []
    text, room = (
        printable(action.result) or ("(no message)" if action.failed else "(no output)"),
        width - len(lead),
    )
    if not action.failed:
        return [Text(lead + clip(text, room, keep_end=True), "dim")]
    first = text if len(text) <= room else text[: room + 1].rpartition(" ")[0] or text[:room]
    rest = clip(text[len(first) :].strip(), room)
    return [Text(lead + first, "red"), *[Text(" " * len(lead) + rest, "red")] * bool(rest)]
