"""Adds up the problems of any number of runs, exactly, in memory that does not grow with them."""

import math
import sqlite3
from collections.abc import Mapping
from typing import Any, Final, TypeAlias

import msgspec

from steadyspan.analysis.figures import moment
from steadyspan.analysis.problems import words
from steadyspan.analysis.problems.caps import Length, capped
from steadyspan.analysis.problems.charges import Charge
from steadyspan.analysis.problems.problem import Key, Problem, priority

Row: TypeAlias = tuple[object, ...]

MAX_LISTED: Final = 1000

_Z: Final = 1.959964  # For a 95% interval.
_encode = msgspec.json.encode
_decode_key = msgspec.json.Decoder(Key).decode
_SCHEMA: Final = """
    PRAGMA cache_size = -4096; PRAGMA journal_mode = OFF;
    CREATE TABLE problems (
        key PRIMARY KEY, is_length, is_listed, runs, calls, tokens, usd, unpriced_tokens, past, stuck,
        retried, retry_worked, known, failed, first_seconds, last_seconds, worst, example
    ) WITHOUT ROWID;
"""
_ADD: Final = """
    INSERT INTO problems VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (key) DO UPDATE SET
        is_listed = NOT is_length,
        runs = runs + excluded.runs,
        calls = calls + excluded.calls,
        tokens = tokens + excluded.tokens,
        usd = coalesce(usd + excluded.usd, usd, excluded.usd),
        unpriced_tokens = unpriced_tokens + excluded.unpriced_tokens,
        past = past + excluded.past,
        stuck = stuck + excluded.stuck,
        retried = retried + excluded.retried,
        retry_worked = retry_worked + excluded.retry_worked,
        known = known + excluded.known,
        failed = failed + excluded.failed,
        first_seconds = coalesce(
            min(first_seconds, excluded.first_seconds), first_seconds, excluded.first_seconds
        ),
        last_seconds = max(last_seconds, excluded.last_seconds),
        example = CASE WHEN excluded.worst > worst THEN excluded.example ELSE example END,
        worst = max(worst, excluded.worst)
"""
_RANKED: Final = """
    SELECT * FROM problems WHERE is_listed
    ORDER BY priority(tokens, runs) DESC, usd DESC, runs DESC, key LIMIT ?
"""


class ProblemTable:
    """It is a private SQLite database, which moves to temporary disk when it outgrows its memory."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.row_factory = sqlite3.Row
        self._database.create_function("priority", 2, priority)
        self._database.executescript(_SCHEMA)
        self._known = self._failed = 0
        self.caps: list[Key] = []  # The lengths that `ranked` took for a limit, each with its model.

    def close(self) -> None:
        self._database.close()

    def add(self, rows: list[Row], failed: bool | None) -> None:
        """The problems of one run. `failed` is None if its outcome is unknown."""
        self._known += failed is not None
        self._failed += bool(failed)
        self._database.executemany(_ADD, rows)

    def ranked(self) -> tuple[list[Problem], int]:
        """The first problems in rank order, and how many there are in all."""
        database = self._database
        # A key's fields are in such an order that one agent's lengths come together, by model.
        lengths = database.execute("SELECT key, runs, failed FROM problems WHERE is_length ORDER BY key")
        self.caps = list(capped(Length(_decode_key(key), *counts) for key, *counts in lengths))
        for cap in self.caps:
            row = database.execute("SELECT * FROM problems WHERE key = ?", (_encode(cap),)).fetchone()
            database.execute(_ADD, (_encode(cap.listed), False, True, *row[3:]))
        (count,) = database.execute("SELECT count(*) FROM problems WHERE is_listed").fetchone()
        return [self._problem(row) for row in database.execute(_RANKED, (MAX_LISTED,))], count

    def _problem(self, row: sqlite3.Row) -> Problem:
        key = _decode_key(row["key"])
        trace_id, span_id, agent, turn, suggestion, form = msgspec.json.decode(row["example"])
        return Problem(
            **key._asdict(),
            **self._outcomes(row["failed"], row["known"]),
            title=words.title(key, form),
            suggestion=suggestion or words.suggestion(key, form),
            runs=row["runs"],
            calls=None if key.kind in ("stuck", "turn_cap") else row["calls"],
            tokens=row["tokens"],
            cost_usd=row["usd"] and round(row["usd"], 8),
            unpriced_tokens=row["unpriced_tokens"],
            recovered_runs=row["past"] if key.kind in ("error", "stuck") else None,
            retried_runs=row["retried"] if key.kind == "error" else None,
            retry_worked_runs=row["retry_worked"] if key.kind == "error" else None,
            stuck_runs=row["stuck"] if key.kind == "error" else None,
            first_seen=moment(row["first_seconds"]),
            last_seen=moment(row["last_seconds"]),
            example_trace_id=trace_id,
            example_span_id=span_id,
            example_agent=agent,
            example_turn=turn,
        )

    def _outcomes(self, failed: int, known: int) -> dict[str, Any]:
        """Where no run is known to have failed, "0% failed" would only mislead."""
        others_failed, others = self._failed - failed, self._known - known
        rate = failed / known if self._failed and known else None
        without = others_failed / others if self._failed and others else None
        low = high = None
        if rate is not None and without is not None:  # Newcombe's interval, from Wilson's for each rate.
            (down, up), (other_down, other_up) = _wilson(rate, known), _wilson(without, others)
            low, high = (
                rate - without - math.hypot(down, other_up),
                rate - without + math.hypot(up, other_down),
            )
        names = "failure_rate", "failure_rate_without", "failure_gap_low", "failure_gap_high"
        return {
            name: value and round(value, 4)
            for name, value in zip(names, (rate, without, low, high), strict=True)
        }


def rows_of(charges: Mapping[Key, Charge], failed: bool | None) -> list[Row]:
    """The problems of one run, as `ProblemTable.add` takes them."""
    return [_row(key, charge, failed) for key, charge in charges.items()]


def _row(key: Key, charge: Charge, failed: bool | None) -> Row:
    span = charge.first
    place = (
        f"{span.trace_id:032x}",
        f"{span.record.span_id:016x}",
        span.agent,
        span.attributes["steadyspan.turn"],
    )
    # An error must recur. A check that fails in one run only is that run's own work.
    recurs = charge.calls > 1 and key.cause != "check_failed"
    is_length = key.kind == "turn_cap"
    is_listed = recurs if key.kind == "error" else not is_length
    flags = charge.is_past, charge.is_stuck, charge.is_retried, charge.has_retry_worked
    # sqlite3 takes a bool several times as slowly as an int.
    return (
        *(_encode(key), int(is_length), int(is_listed), 1),
        *(charge.calls, charge.tokens, charge.usd, charge.unpriced_tokens),
        *map(int, (*flags, failed is not None, bool(failed))),
        *(span.record.end_ns // 10**9 or None, charge.last.record.end_ns // 10**9),
        *(charge.tokens, _encode((*place, charge.suggestion, charge.form))),
    )


def _wilson(rate: float, count: int) -> tuple[float, float]:
    """How far Wilson's interval reaches below a rate, and above it."""
    pull = _Z**2 / count
    middle = (rate + pull / 2) / (1 + pull)
    half = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return rate - middle + half, middle + half - rate
