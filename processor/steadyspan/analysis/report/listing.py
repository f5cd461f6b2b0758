"""Chooses what goes into the page, within its size budget, in memory that does not grow with the runs."""

import base64
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

import msgspec

from steadyspan.analysis import load
from steadyspan.analysis.problems.problem import Key, Problem
from steadyspan.analysis.report.actions import actions
from steadyspan.analysis.report.details import detail, story
from steadyspan.analysis.report.quotes import Quotes
from steadyspan.analysis.report.summary import Run
from steadyspan.analysis.traces import OnlyTraces, trace_ids
from steadyspan.analysis.turns import turns
from steadyspan.inputs.files import Inputs
from steadyspan.metrics.prices import Prices
from steadyspan.runs.replay import JudgedStep
from steadyspan.runs.report import RunReport
from steadyspan.settings import Settings
from steadyspan.verdict import STATES

# Each budget goes to the problems' examples first, then to failed and unstable runs.
MAX_BYTES = 24_500_000  # For the table and the details together.
MAX_TABLE_BYTES = 14_000_000
MAX_QUOTED_BYTES = 5_000_000
BLOCK_RUNS = 50  # Their details are compressed together.

_BYTES_A_STEP = 150  # With its text, at a low guess. It bounds the text that is read.
_QUOTE_WIDTH = 240
_SCHEMA = """
    PRAGMA cache_size = -4096; PRAGMA journal_mode = OFF;
    CREATE TABLE runs (
        is_example, matters, state, failed, wasted, tokens, steps, identity, traces, kind, figures, problems
    );
    CREATE TABLE details (detail);
    CREATE TABLE traces (trace, run);
"""
_ORDER = "ORDER BY is_example DESC, matters DESC, state DESC, failed DESC, wasted DESC, tokens DESC, rowid"

_Entry: TypeAlias = tuple[tuple[object, ...], bytes, list[str]]  # A run's row, its detail and its traces.


class Table(NamedTuple):
    """As JSON, which templates/data.js reads."""

    kinds: list[str]  # Names and flags that many runs share.
    rows: list[str]
    size: int


class Details(NamedTuple):
    blocks: list[str]  # zlib streams, in base64.
    block_runs: int
    runs: int


class Listing:
    """`add` each run, `put_first` the examples, and then take each part of the page."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._prices = settings, Prices(settings)
        self._database = sqlite3.connect("")  # It moves to temporary disk when it outgrows its memory.
        self._database.executescript(_SCHEMA)

    def close(self) -> None:
        self._database.close()

    def entry(self, run: Run, report: RunReport, steps: Sequence[JudgedStep], keys: Iterable[Key]) -> _Entry:
        """What `add` takes. `keys` are those of its problems."""
        state = STATES.index(run.state)
        tokens, traces = run.input_tokens + run.output_tokens, [f"{t:032x}" for t in trace_ids(report, steps)]
        names = run.service, run.suspect_agent or run.agent, run.suspect_tool
        kind = *names, run.state, run.pattern, run.failed, self._is_partly_priced(run, report)
        cost = run.cost_usd and float(f"{run.cost_usd:.6g}")
        figures = " ".join(traces), report.start_ns // 10**9, run.turns, tokens, run.wasted_tokens, cost
        # Hashes do here, as only this process and its forks compare them.
        problems = list(map(hash, keys))
        rank = run.failed or run.state == "unstable", state, run.failed, run.wasted_tokens, tokens
        values = len(steps), _identity(report), figures[0], *map(embeddable, (kind, figures, problems))
        return rank + values, _encode(detail(run, report, steps, self._settings)), traces

    def add(self, entry: _Entry) -> None:
        execute, (row, details, traces) = self._database.execute, entry
        place = execute("INSERT INTO runs VALUES (0, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
        execute("INSERT INTO details VALUES (?)", (details,))
        self._database.executemany("INSERT INTO traces VALUES (?, ?)", [(trace, place) for trace in traces])

    def _is_partly_priced(self, run: Run, report: RunReport) -> bool:
        if run.cost_usd is None or len(report.usage) < 2:
            return False
        used = [
            (model or (None, None, 0), usage) for model, usage in report.usage.items() if usage.input_tokens
        ]
        return any(self._prices.of(name, usage, provider) is None for (provider, name, _), usage in used)

    def put_first(self, traces: Sequence[str]) -> None:
        runs = f"SELECT run FROM traces WHERE trace IN ({', '.join('?' * len(traces))})"
        self._database.execute(f"UPDATE runs SET is_example = 1 WHERE rowid IN ({runs})", traces)

    def table(self, problems: Sequence[Problem], caps: Iterable[Key]) -> Table:
        """Each row says which of these problems its run has, by their places."""
        ranks = {problem.key: at for at, problem in enumerate(problems)}
        places = {hash(key): ranks[key.listed] for key in (*ranks, *caps) if key.listed in ranks}
        kinds: dict[str, int] = {}
        rows, size = [], 0
        for kind, figures, own in self._database.execute(
            f"SELECT kind, figures, problems FROM runs {_ORDER}"
        ):
            has = sorted(places[key] for key in msgspec.json.decode(own) if key in places)
            row = f"{figures[:-1]},{kinds.get(kind, len(kinds))},{embeddable(has)}]"
            size += len(row) + 1 + (0 if kind in kinds else len(kind.encode()) + 1)
            if size > MAX_TABLE_BYTES:
                break
            kinds.setdefault(kind, len(kinds))
            rows.append(row)
        return Table(list(kinds), rows, min(size, MAX_TABLE_BYTES))

    def details(self, table: Table) -> Details:
        """Those of the table's first runs."""
        execute = self._database.execute
        places = execute(f"SELECT rowid FROM runs {_ORDER} LIMIT ?", (len(table.rows),))
        blocks, size = [], table.size
        while block := list(islice(places, BLOCK_RUNS)):
            found = (execute("SELECT detail FROM details WHERE rowid = ?", at).fetchone()[0] for at in block)
            packed = base64.b64encode(zlib.compress(b"[%b]" % b",".join(found))).decode()
            if (size := size + len(packed) + 3) > MAX_BYTES:
                break
            blocks.append(packed)
        return Details(blocks, BLOCK_RUNS, min(len(blocks) * BLOCK_RUNS, len(table.rows)))

    def quoted(self, inputs: Inputs, opened: int) -> Iterator[str]:
        """The stories of the table's first runs, with their text. It reads the files twice more."""
        wanted: dict[int, str | None] = {}  # By identity.
        traces, room = set[int](), MAX_QUOTED_BYTES
        query = f"SELECT identity, traces, steps FROM runs {_ORDER} LIMIT ?"
        for identity, own, steps in self._database.execute(query, (opened,)):
            wanted[identity] = None
            traces.update(int(trace, 16) for trace in own.split())
            if (room := room - steps * _BYTES_A_STEP) < 0:
                break
        quotes = Quotes(inputs, self._settings, traces, _QUOTE_WIDTH)
        for report, steps in load.runs(inputs, self._settings, reader=OnlyTraces(self._settings, traces)):
            if (identity := _identity(report)) in wanted:
                rows = turns(steps, report.verdict)
                wanted[identity] = embeddable(story(rows, actions(rows, quotes)))
        room = MAX_QUOTED_BYTES
        for text in wanted.values():
            if (room := room - len((text or "null").encode()) - 1) < 0:
                return
            yield text or "null"


def _identity(report: RunReport) -> int:
    """One trace can hold several runs."""
    return hash((f"{report.trace_id:x}", report.root_id, report.start_ns, report.end_ns))


_encode = msgspec.json.Encoder().encode


def embeddable(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return _encode(value).replace(b"<", b"\\u003c").decode()
