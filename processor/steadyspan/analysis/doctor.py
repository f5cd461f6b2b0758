"""Says what a file's spans show, what they lack, and which setting supplies it."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import groupby, islice
from typing import Final, TypeAlias

import msgspec

from steadyspan.analysis.gaps import GAPS, SHARED, examine
from steadyspan.analysis.load import Traces
from steadyspan.analysis.terminal import printable
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import AGENT, CUT, FAILURE, MODEL, TOOL, Step
from steadyspan.dialects.table import Gap
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import RawSpan
from steadyspan.settings import Settings

_Row: TypeAlias = tuple[object, ...]
_Advice: TypeAlias = dict[str, dict[Gap, str]]  # By dialect.

_LISTED: Final = 10
_TRACES_AT_HAND: Final = 1024
_KINDS: Final = {MODEL: "model", TOOL: "tool", AGENT: "agent"}
_GENAI_WORDS: Final = ("llm", "prompt", "completion", "tokens", "gen_ai")
_BITS: Final = {gap: 1 << place for place, gap in enumerate(GAPS)}
# A key is a hash of a trace id and a span id, and a root's parent is 0. A span that no dialect took has its
# keys that look like GenAI keys in `unread`. A call is a model or tool span, or says how a tool call failed.
_SCHEMA: Final = """
    PRAGMA cache_size = -16384; PRAGMA journal_mode = OFF;
    CREATE TABLE spans (
        key INTEGER UNIQUE, parent INTEGER, scope, unread, service, dialect, kind,
        gaps, tool, response, failed, inferred, length, may_be_cut
    );
    CREATE VIEW calls AS SELECT rowid AS place, * FROM spans WHERE gaps NOT NULL;
"""
# A row ends where the rest would be NULL, and holds no None or bool, as sqlite3 is slow to take those.
_ADD: Final = {
    size: f"INSERT OR IGNORE INTO spans VALUES ({', '.join(['?'] * size + ['NULL'] * (14 - size))})"
    for size in (4, 7, 14)
}
# Which spans are under a root, and what the other spans of each span's call supply.
_LINK: Final = f"""
    CREATE INDEX by_parent ON spans (parent, key);
    CREATE TABLE rooted (key INTEGER PRIMARY KEY);
    WITH RECURSIVE below (key) AS (
        SELECT key FROM spans WHERE parent = 0
        UNION ALL SELECT spans.key FROM below JOIN spans ON parent = below.key WHERE parent != 0
    ) INSERT INTO rooted SELECT key FROM below ORDER BY key;

    CREATE TABLE firsts (service, response, key, place, PRIMARY KEY (service, response)) WITHOUT ROWID;
    INSERT INTO firsts
        SELECT service, response, key, min(place) FROM calls WHERE response != '' GROUP BY 1, 2;
    CREATE TABLE twins AS
        SELECT one.key AS one, one.gaps AS ones, other.key AS other, other.gaps AS others
        FROM calls AS one LEFT JOIN firsts USING (service, response)
        CROSS JOIN calls AS other ON other.key IN (one.parent, firsts.key)
        WHERE other.key != one.key AND other.service = one.service AND other.tool = one.tool;
    CREATE TABLE supplied (key INTEGER PRIMARY KEY, supplied);
    INSERT INTO supplied SELECT one, {" | ".join(f"max(~others & {_BITS[gap]})" for gap in sorted(SHARED))}
        FROM (SELECT one, others FROM twins UNION ALL SELECT other, ones FROM twins) GROUP BY one;
"""
_KINDS_SEEN: Final = """
    SELECT service, scope, dialect, kind, count(*), total(failed), total(inferred) FROM spans
    WHERE kind NOT NULL GROUP BY 1, 2, 3, 4 ORDER BY min(rowid)
"""
_GAPS_SEEN: Final = f"""
    SELECT service, dialect, gaps & ~coalesce(supplied, 0)
        | {_BITS["orphans"]} * (kind IN ('model', 'tool') AND key NOT IN rooted), count(*)
    FROM calls LEFT JOIN supplied USING (key) GROUP BY 1, 2, 3 ORDER BY min(place)
"""
# Plain text does not show that it was cut, but under a limit many texts are as long as the longest.
_AT_LONGEST: Final = """
    SELECT service, dialect, count(*) FROM calls
    WHERE may_be_cut AND (service, length) IN (SELECT service, max(length) FROM calls GROUP BY 1)
    GROUP BY 1, 2 ORDER BY min(place)
"""
# Spans need no table if they are inside a model span, or their library's model spans are read.
_UNREAD: Final = """
    SELECT unread, sum(parent NOT IN (SELECT key FROM spans WHERE kind = 'model')) FROM spans
    WHERE unread != '' AND scope NOT IN (SELECT scope FROM spans WHERE kind = 'model')
    GROUP BY scope, unread ORDER BY min(rowid)
"""


class Service:
    """One service's spans. Its instrumentors are judged together, as one may supply what another lacks."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)  # By scope and dialect.
        self.totals: Counter[str] = Counter()
        self.gaps: dict[str, Counter[str]] = defaultdict(Counter)  # By dialect.
        self.at_longest: Counter[str] = Counter()

    def findings(self, advice: _Advice) -> Iterator[tuple[str, str, str]]:
        """What the spans lack, what that hides, and the fix."""
        for gap, words in GAPS.items():
            seen = self.gaps[gap]
            if gap == "cut" and self.at_longest.total() > 1:
                seen = seen + self.at_longest
            count, total = seen.total(), self.totals[words.among]
            if count and self._matters(gap, count):
                name = seen.most_common(1)[0][0]
                fix = advice[name].get(words.advice, f"The table `{name}` has no advice on this.")
                yield f"{count:,} of {total:,} {words.among} spans {words.problem}.", words.hides, fix
        if not self.totals["model"]:
            fix = "Add an instrumentor for the model's client (docs/reference/frameworks.md)."
            yield "There are no model spans.", "turns, tokens and most patterns", fix

    def _matters(self, gap: str, count: int) -> bool:
        if gap == "tools":
            return not self.totals["tool"] and not self.totals["inferred calls"]
        if gap == "answers":
            return not self.totals["tool"]
        return gap != "root" or count > 1  # One lone call is not a loop.


class Checkup:
    """The findings on some spans, by service. It holds names and counts, never content.

    Until they are counted, the spans are in a private SQLite database, which can move to temporary disk.
    """

    def __init__(self, inputs: Inputs, settings: Settings) -> None:
        self.services: dict[str, Service] = defaultdict(Service)
        self._inputs, self._reader = inputs, Reader(settings)
        self._advice: _Advice = {}
        self._unread: Counter[str] = Counter()
        with closing(sqlite3.connect("")) as database:
            database.executescript(_SCHEMA)
            if self._read(database, self._reader.read, alone=False):
                self._read_with_logs(database)
            self._count(database)

    def _read(
        self, database: sqlite3.Connection, step_of: Callable[[RawSpan], Step | None], alone: bool
    ) -> bool:
        """Fill the table. True if a batch had no spans, as then it may have log records."""

        def describe(spans: Iterable[RawSpan]) -> tuple[list[_Row], _Advice]:
            advice: _Advice = {}
            return [self._row(span, step_of(span), advice) for span in spans], advice

        database.execute("DELETE FROM spans")
        self._copies, may_have_logs = 0, False
        for rows, advice in self._inputs.read(describe, alone=alone):
            for size, alike in groupby(rows, len):
                database.executemany(_ADD[size], alike)
            self._advice |= advice
            self._copies += len(rows)
            may_have_logs |= not rows
        return may_have_logs

    def _read_with_logs(self, database: sqlite3.Connection) -> None:
        with closing(Traces(self._inputs, self._reader)) as traces:

            @lru_cache(_TRACES_AT_HAND)
            def steps_of(trace_id: bytes) -> dict[int, Step | None]:
                return {record.span_id: record.step for record in traces.records(int.from_bytes(trace_id))}

            if not traces.logged.is_empty:
                self._read(database, lambda span: steps_of(span.trace_id).get(span.span_id), alone=True)

    def _row(self, span: RawSpan, step: Step | None, advice: _Advice) -> _Row:
        place = _key(span, span.span_id), 0 if span.is_local_root else _key(span, span.parent_id), span.scope
        if not step:
            keys = list(islice(filter(_looks_like_genai, span.attributes), _LISTED))
            return *place, msgspec.json.encode(keys).decode() if keys else ""
        dialect, _ = self._reader.plan(span.scope, span.attributes, bool(span.events))
        advice[name := dialect.table.name] = dialect.table.advice
        known = *place, "", span.service or "unknown", name, _KINDS.get(step.kind, "other")
        if step.kind not in (MODEL, TOOL) and not step.flags & FAILURE:
            return known
        gaps, length = examine(span, dialect, step)
        may_be_cut = step.kind == TOOL and step.flags & CUT > 0 and "cut" not in gaps
        counts = int(step.error is not None), len(step.inferred_calls), length, int(may_be_cut)
        return *known, sum(map(_BITS.__getitem__, gaps)), step.tool or "", step.response_id or "", *counts

    def _count(self, database: sqlite3.Connection) -> None:
        database.executescript(_LINK)
        (self._spans,) = database.execute("SELECT count(*) FROM spans").fetchone()
        for name, scope, dialect, kind, count, failed, inferred in database.execute(_KINDS_SEEN):
            service = self.services[name]
            service.kinds[scope, dialect][kind] = count
            service.totals.update({kind: count, "failed": int(failed), "inferred calls": int(inferred)})
            service.totals["model and tool"] += count * (kind in ("model", "tool"))
        for name, dialect, bits, count in database.execute(_GAPS_SEEN):
            for gap in (gap for gap, bit in _BITS.items() if bits & bit):
                self.services[name].gaps[gap][dialect] += count
        for name, dialect, count in database.execute(_AT_LONGEST):
            self.services[name].at_longest[dialect] = count
        for keys, count in database.execute(_UNREAD):
            self._unread.update(dict.fromkeys(msgspec.json.decode(keys) if count else (), count))

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        repeats = (
            f", and skipped {skipped:,} copies of them" if (skipped := self._copies - self._spans) else ""
        )
        yield f"Read {self._spans:,} spans{repeats}." + ("" if self.services else " None is a GenAI span.")
        for name, service in self.services.items():
            yield from ("", f"Service {name}")
            for (scope, dialect), kinds in service.kinds.items():
                counts = ", ".join(
                    f"{kinds[kind]:,} {kind}" for kind in (*_KINDS.values(), "other") if kinds[kind]
                )
                yield f"  dialect {dialect}, from {scope or 'a scope with no name'}: {counts}"
            findings = list(service.findings(self._advice))
            for problem, hides, fix in findings:
                yield from ("", f"  {problem}", f"    hides: {hides}", f"    fix: {fix}")
            if not findings:
                yield "  Nothing is missing: every pattern can be seen."
        if keys := [key for key, _ in self._unread.most_common(_LISTED)]:
            yield from ("", f"No dialect reads the spans with these keys: {', '.join(keys)}")
            yield "  fix: Write a table for them (docs/tuning.md), and name it in STEADYSPAN_DIALECTS."
        elif not self._spans:
            yield "  fix: Name the files of spans too. Log records only complete spans."
        elif not self.services:
            yield "  fix: Turn on your framework's tracing or instrumentor (docs/reference/frameworks.md)."


def _key(span: RawSpan, span_id: int) -> int:
    return span_id and hash((span.trace_id, span_id))


def _looks_like_genai(key: str) -> bool:
    return not key.startswith("steadyspan.") and any(word in key.lower() for word in _GENAI_WORDS)
