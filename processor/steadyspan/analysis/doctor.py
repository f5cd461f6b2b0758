"""Says what a file's spans show, what they lack, and which setting supplies it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import Final, NamedTuple, TypeAlias

from steadyspan.analysis.load import spans_with_steps
from steadyspan.analysis.terminal import printable
from steadyspan.dialects.dialect import Dialect
from steadyspan.dialects.nesting import shallow_json
from steadyspan.dialects.payload import parse
from steadyspan.dialects.plan import value_at
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import (
    AGENT,
    CONTROL_FLOW,
    CUT,
    FAILURE,
    HANDOFF,
    MCP,
    MODEL,
    OVERWRITTEN,
    TOOL,
    Step,
)
from steadyspan.dialects.table import Field, Gap
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import RawSpan
from steadyspan.kernels.text import digest
from steadyspan.settings import Settings

_Key: TypeAlias = int  # A hash of a trace id and a span id.

_ATTRIBUTE_LIMIT: Final = 128  # The SDK's default.
_LISTED: Final = 10
_NO_TEXT: Final = digest("")
_KINDS: Final = {MODEL: "model", TOOL: "tool", AGENT: "agent"}
_GENAI_WORDS: Final = ("llm", "prompt", "completion", "tokens", "gen_ai")
_CONTENT: Final[tuple[Field, ...]] = ("input", "output", "arguments", "result")
_decode_prefix = json.JSONDecoder().raw_decode


class _Words(NamedTuple):
    among: str  # The spans that can have the gap.
    problem: str  # What is said of those that do.
    hides: str
    advice: Gap


_NEEDS_RESULTS: Final = "tool_loop, thrashing, and retry_storm where a failure shows only in the result"
_GAPS: Final = {
    "overwritten": _Words(
        "model",
        "were open while LiteLLM made calls, and show only the last of them",
        "every pattern, and the turns and tokens of the other calls",
        "overwritten",
    ),
    "root": _Words(
        "model", "are traces of their own", "every pattern, as each such run has one turn", "root"
    ),
    "orphans": _Words(
        "model and tool",
        "are under a span that is not in these files",
        "whose steps they are, and any that were lost with it; their runs are partial",
        "orphans",
    ),
    "limit": _Words(
        "model", "are at the attribute limit", "whatever was dropped: often tokens, then messages", "limit"
    ),
    "tokens": _Words(
        "model",
        "have no token counts",
        "context_spiral, early_explosion and budget_exhaustion; totals are too low",
        "tokens",
    ),
    "cut": _Words(
        "model and tool", "have content that is cut short", "tool_loop and output_loop at those steps", "cut"
    ),
    "content": _Words(
        "model",
        "have no messages, or none from the model",
        "output_loop (but for length limits), policy_drift and gradual_degradation",
        "content",
    ),
    "tools": _Words(
        "model", "show no tool call, nor is there a tool span", "tool_loop, and retry_storm of tools", "tools"
    ),
    "answers": _Words(
        "model", "show tool calls without their results, and there is no tool span", _NEEDS_RESULTS, "content"
    ),
    "result": _Words("tool", "have no result", _NEEDS_RESULTS, "tool_content"),
    "arguments": _Words(
        "tool", "have a result but no arguments", "tool_loop with a short result", "tool_content"
    ),
    "errors": _Words(
        "failed", "do not say what went wrong", "whether failures differ, which retry_storm needs", "errors"
    ),
}
# If two spans record one call, it is enough that either has these.
_SHARED: Final = frozenset({"tokens", "content", "result", "arguments"})


class _Call(NamedTuple):
    """A model or tool span, or one that says how a tool call failed."""

    kind: int
    parent: _Key
    name: str | None  # What the spans of one call have in common: None, or the tool's name.
    response_id: str | None
    dialect: Dialect
    gaps: tuple[str, ...]


class Service:
    """One service's spans. Its instrumentors are judged together, as one may supply what another lacks."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[str, Dialect], Counter[str]] = defaultdict(Counter)  # By scope and dialect.
        self._totals: Counter[str] = Counter()
        self._calls: dict[_Key, _Call] = {}
        # Plain text does not show that it was cut, but under a limit many texts are as long as the longest.
        self._longest = 0
        self._at_longest: Counter[Dialect] = Counter()

    def add(self, span: RawSpan, dialect: Dialect, step: Step) -> None:
        kind = _KINDS.get(step.kind, "other")
        self.kinds[span.scope, dialect][kind] += 1
        self._totals[kind] += 1
        if step.kind not in (MODEL, TOOL) and not step.flags & FAILURE:
            return
        self._totals["failed"] += step.error is not None
        self._totals["model and tool"] += step.kind in (MODEL, TOOL)
        self._totals["inferred calls"] += len(step.inferred_calls)
        texts = _stored_texts(span, dialect)
        gaps = tuple(_gaps_of(span, step, any(map(_is_cut_json, texts)) or _says_cut(span, dialect)))
        parent = _key(span, span.parent_id)
        self._calls[_key(span, span.span_id)] = _Call(
            step.kind, parent, step.tool, step.response_id, dialect, gaps
        )
        length = max(map(len, texts), default=0)
        if length > self._longest:
            self._longest, self._at_longest = length, Counter()
        if length == self._longest and step.kind == TOOL and step.flags & CUT and "cut" not in gaps:
            self._at_longest[dialect] += 1

    def findings(self, orphans: set[_Key]) -> Iterator[tuple[str, str, str]]:
        """What the spans lack, what that hides, and the fix."""
        gaps = self._count_gaps(orphans)
        for gap, words in _GAPS.items():
            count, total = gaps[gap].total(), self._totals[words.among]
            if count and self._matters(gap, count):
                table = gaps[gap].most_common(1)[0][0].table
                fix = table.advice.get(words.advice, f"The table `{table.name}` has no advice on this.")
                yield f"{count:,} of {total:,} {words.among} spans {words.problem}.", words.hides, fix
        if not self._totals["model"]:
            fix = "Add an instrumentor for the model's client (docs/reference/frameworks.md)."
            yield "There are no model spans.", "turns, tokens and most patterns", fix

    def model_spans(self) -> Iterator[_Key]:
        return (key for key, call in self._calls.items() if call.kind == MODEL)

    def _count_gaps(self, orphans: set[_Key]) -> dict[str, Counter[Dialect]]:
        twins: dict[_Key, list[_Call]] = defaultdict(list)  # The other spans of each span's call.
        first_with: dict[str, _Key] = {}  # By response id.
        for key, call in self._calls.items():
            others = [call.parent, first_with.setdefault(call.response_id, key) if call.response_id else key]
            for other in others:
                if other != key and (twin := self._calls.get(other)) and twin.name == call.name:
                    twins[key].append(twin)
                    twins[other].append(call)
        gaps: dict[str, Counter[Dialect]] = defaultdict(Counter)
        for key, call in self._calls.items():
            for gap in call.gaps:
                if gap not in _SHARED or all(gap in twin.gaps for twin in twins.get(key, ())):
                    gaps[gap][call.dialect] += 1
            if key in orphans and call.kind in (MODEL, TOOL):
                gaps["orphans"][call.dialect] += 1
        if self._at_longest.total() > 1:
            gaps["cut"] += self._at_longest
        return gaps

    def _matters(self, gap: str, count: int) -> bool:
        if gap == "tools":
            return not self._totals["tool"] and not self._totals["inferred calls"]
        if gap == "answers":
            return not self._totals["tool"]
        return gap != "root" or count > 1  # One lone call is not a loop.


class Checkup:
    """The findings on some spans, by service. It holds names and counts, never content."""

    def __init__(self, inputs: Inputs, settings: Settings) -> None:
        self.services: dict[str, Service] = defaultdict(Service)
        self._parents: dict[_Key, _Key] = {}  # Of every span. 0 for a root.
        self._repeats = 0
        # The spans that no dialect took, by their scope and their keys that look like GenAI keys.
        self._unread: dict[tuple[str, tuple[str, ...]], list[_Key]] = defaultdict(list)
        reader = Reader(settings)
        for span, step in spans_with_steps(inputs, reader):
            if (key := _key(span, span.span_id)) in self._parents:
                self._repeats += 1
                continue
            self._parents[key] = 0 if span.is_local_root else _key(span, span.parent_id)
            if step:
                dialect, _ = reader.plan(span.scope, span.attributes, bool(span.events))
                self.services[span.service or "unknown"].add(span, dialect, step)
            elif keys := tuple(islice(filter(_looks_like_genai, span.attributes), _LISTED)):
                self._unread[span.scope, keys].append(key)

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        repeats = f", and skipped {self._repeats:,} copies of them" if self._repeats else ""
        yield f"Read {len(self._parents):,} spans{repeats}." + (
            "" if self.services else " None is a GenAI span."
        )
        orphans = self._orphans()
        for name, service in self.services.items():
            yield from ("", f"Service {name}")
            for (scope, dialect), kinds in service.kinds.items():
                counts = ", ".join(
                    f"{kinds[kind]:,} {kind}" for kind in (*_KINDS.values(), "other") if kinds[kind]
                )
                yield f"  dialect {dialect.table.name}, from {scope or 'a scope with no name'}: {counts}"
            findings = list(service.findings(orphans))
            for problem, hides, fix in findings:
                yield from ("", f"  {problem}", f"    hides: {hides}", f"    fix: {fix}")
            if not findings:
                yield "  Nothing is missing: every pattern can be seen."
        if keys := self._keys_without_dialect():
            yield from ("", f"No dialect reads the spans with these keys: {', '.join(keys)}")
            yield "  fix: Write a table for them (docs/tuning.md), and name it in STEADYSPAN_DIALECTS."
        elif not self._parents:
            yield "  fix: Name the files of spans too. Log records only complete spans."
        elif not self.services:
            yield "  fix: Turn on your framework's tracing or instrumentor (docs/reference/frameworks.md)."

    def _orphans(self) -> set[_Key]:
        """The spans that are under no root."""
        children = defaultdict(list)
        for key, parent in self._parents.items():
            children[parent].append(key)
        orphans, level = set(self._parents), children.pop(0, [])
        while level:
            orphans.difference_update(level)
            level = [child for key in level for child in children.pop(key, ())]
        return orphans

    def _keys_without_dialect(self) -> list[str]:
        """Spans need no table if they are inside a model span, or their library's model spans are read."""
        kinds = (item for service in self.services.values() for item in service.kinds.items())
        read = {scope for (scope, _), counts in kinds if counts["model"]}
        models = {key for service in self.services.values() for key in service.model_spans()}
        unread: Counter[str] = Counter()
        for (scope, keys), spans in self._unread.items():
            if scope not in read and (count := sum(self._parents[key] not in models for key in spans)):
                unread.update(dict.fromkeys(keys, count))
        return [key for key, _ in unread.most_common(_LISTED)]


def _key(span: RawSpan, span_id: int) -> _Key:
    return span_id and hash((span.trace_id, span_id))


def _looks_like_genai(key: str) -> bool:
    return not key.startswith("steadyspan.") and any(word in key.lower() for word in _GENAI_WORDS)


def _gaps_of(span: RawSpan, step: Step, is_cut: bool) -> Iterator[str]:
    if step.error == _NO_TEXT:
        yield "errors"
    if is_cut:
        yield "cut"
    # A call that failed or paused has no result, and a protocol span leaves it to the span above.
    is_excused = is_cut or step.error is not None or step.flags & (MCP | CONTROL_FLOW | HANDOFF)
    if step.kind == TOOL and not is_excused:
        if step.result is None:
            yield "result"
        elif step.arguments is None:
            yield "arguments"
    if step.kind != MODEL:
        return
    if step.flags & OVERWRITTEN:
        yield "overwritten"
    elif span.is_local_root and not step.conversation:
        yield "root"
    if not step.inferred_calls:
        yield "tools"
    elif all(call.result is None for call in step.inferred_calls):
        yield "answers"
    if step.error is None and not step.input_tokens:
        yield "tokens"
    if sum(not key.startswith("steadyspan.") for key in span.attributes) == _ATTRIBUTE_LIMIT:
        yield "limit"  # Which explains any messages that it lacks.
    elif not is_excused and (
        step.output is None or not (step.output or step.user_input or step.inferred_calls)
    ):
        yield "content"


def _stored_texts(span: RawSpan, dialect: Dialect) -> list[str]:
    keys = {source.key for field in _CONTENT for source in dialect.table.sources(field)}
    return [text for text in map(span.attributes.get, keys) if isinstance(text, str)]


def _is_cut_json(text: str) -> bool:
    """Lines of JSON, or JSON with words after it, are whole: they begin with a whole value."""
    if not text.startswith(('[{"', '{"')) or parse(text) is not None:
        return False
    try:
        _decode_prefix(shallow_json(text))
    except ValueError:
        return True
    return False


def _says_cut(span: RawSpan, dialect: Dialect) -> bool:
    return bool(value_at(span.attributes, span.events, list(dialect.table.sources("cut"))))
