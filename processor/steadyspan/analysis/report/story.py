"""Prints what an agent did, in a screen or two."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from steadyspan.analysis.report.actions import Action
from steadyspan.analysis.report.entries import Entry, Item, entry
from steadyspan.analysis.report.excerpts import clip
from steadyspan.analysis.report.folding import Row, fold, shorten, sum_up_plain_calls
from steadyspan.analysis.terminal import STATE_STYLES, printable

_MAX_LINES, _MAX_QUOTED_LINES = 40, 90
_MAX_AGENT, _MAX_TOOL = 24, 48
_MIN_WIDTH = 30  # For the text beside the columns, however narrow the terminal.
_SHARED_WIDTH = 70  # From here up, a call and its result can share a line.
_TO_THE_LEFT = ("Agent", "State")
_ARROW = "  → "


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
        is_tight = width >= _SHARED_WIDTH and sum(len(_lines(entry(row), width)) for row in rows) > limit
        rows = shorten(rows, limit, lambda row: len(_lines(entry(row), width, is_tight)))
    widths = _widths(headers, rows)
    console.print(_line(widths, {name: Text(name) for name in headers}, Text("What happened")), style="bold")
    for row in rows:
        cells = _cells(row)
        for text in _lines(entry(row), width, is_tight):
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
    shown, turns = entry(row), row.turns
    growth = max((turn.growth_ratio for turn in turns if turn.growth_ratio is not None), default=None)
    energy = max((turn.energy for turn in turns if turn.energy is not None), default=None)
    return {
        "Agent": Text(_clipped(shown.agent, _MAX_AGENT)),
        "Turn": Text(shown.turns),
        "Tokens": Text(f"{shown.tokens:,}" if shown.tokens else "", "dim"),
        "Growth": Text("" if growth is None else f"{growth:.2f}"),
        "Energy": Text("" if energy is None else f"{energy:.1f}"),
        "State": Text("" if shown.state == "stable" else shown.state, STATE_STYLES[shown.state]),
    }


def _widths(headers: Sequence[str], rows: Sequence[Row]) -> dict[str, int]:
    cells = [_cells(row) for row in rows]
    return {name: max(len(name), *(row[name].cell_len for row in cells)) for name in headers}


def _line(widths: dict[str, int], cells: dict[str, Text], last: Text) -> Text:
    padded = [cells.get(name, Text()) for name in widths]
    for cell, (name, width) in zip(padded, widths.items(), strict=True):
        cell.align("left" if name in _TO_THE_LEFT else "right", width)
    return Text("  ").join([*padded, last])


def _lines(shown: Entry, width: int, is_tight: bool = False) -> list[Text]:
    """`is_tight`: a call that went well shares a line with its result."""
    if shown.heading:
        lines = [Text(printable(shown.heading), "bold" if shown.items else "italic")]
        lines += [Text("│ ") + line for item in shown.items for line in _of_item(item, width - 2, False)]
    else:
        lines = _of_item(shown.items[0], width, is_tight)
    return lines + [Text(f"▲ {shown.marks}", "bold")] * bool(shown.marks)


def _of_item(item: Item, width: int, is_tight: bool) -> list[Text]:
    failed = item.status.startswith("✗")
    title = Text.assemble(
        item.who and f"{_clipped(item.who, 2 * _MAX_AGENT)}: ",
        (_clipped(item.name, _MAX_TOOL), "blue" if item.kind == "call" else "magenta"),
        (item.status and f" {item.status}", "red" if failed else "yellow"),
        (item.note and f": {item.note}", "bold"),
    )
    # The start of a call says most, whereas a message often ends in its point.
    texts = [printable(text) for text in item.texts]
    if item.note or len(texts) != 1:
        lines = [title, *(Text(f"  {clip(text, width - 2, item.kind != 'call')}") for text in texts)]
    else:
        lines = [title + f"  {clip(texts[0], width - title.cell_len - 2, item.kind != 'call')}"]
    if item.left_out:
        lines.insert(-1, Text(f"  … {item.left_out:,} more", "italic"))
    for label, result in item.results:
        lead = _ARROW + label
        if failed:
            lines += _of_error(lead, printable(result), width - len(lead))
            continue
        if is_tight:  # The call gets the room that a short result leaves, and at least three fifths.
            lines[-1].truncate(max(width - cell_len(lead + result), width * 3 // 5), overflow="ellipsis")
        else:
            lines.append(Text())
        lines[-1].append(lead + _clipped(result, width - lines[-1].cell_len - len(lead)), "dim")
    return lines


def _of_error(lead: str, text: str, room: int) -> list[Text]:
    """An error gets up to two lines."""
    first = text if len(text) <= room else text[: room + 1].rpartition(" ")[0] or text[:room]
    rest = text[len(first) :].strip()
    return [Text(lead + first, "red"), *[Text(" " * len(lead) + rest, "red")] * bool(rest)]


def _clipped(text: str, width: int) -> str:
    return clip(printable(text), width, keep_end=True)
