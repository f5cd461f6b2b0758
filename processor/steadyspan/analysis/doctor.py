"""Says what a file's spans show, what they lack, and which setting supplies it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Final

from steadyspan.analysis.terminal import printable
from steadyspan.dialects.dialect import Dialect
from steadyspan.dialects.payload import parse
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import AGENT, CUT, MODEL, TOOL, Step
from steadyspan.dialects.table import Gap
from steadyspan.inputs.raw import RawSpan
from steadyspan.kernels.text import digest
from steadyspan.settings import Settings

_ATTRIBUTE_LIMIT: Final = 128  # The SDK's default.
_LISTED: Final = 10
_NO_TEXT: Final = digest("")
_KINDS: Final = {MODEL: "model", TOOL: "tool", AGENT: "agent"}
_GENAI_WORDS: Final = ("llm", "prompt", "completion", "tokens", "gen_ai")

# Each gap: the spans that can have it, what is said of those that do, and what that hides.
_GAPS: Final[dict[Gap, tuple[str, str, str]]] = {
    "root": ("model", "are traces of their own", "every pattern, as each such run has one turn"),
    "limit": ("model", "are at the attribute limit", "whatever was dropped: often tokens, then messages"),
    "tokens": (
        "model",
        "have no token counts",
        "context_spiral, early_explosion and budget_exhaustion; totals are too low",
    ),
    "cut": ("model and tool", "have content that is cut short", "tool_loop and output_loop at those steps"),
    "content": (
        "model",
        "have no messages",
        "output_loop (but for length limits), policy_drift and gradual_degradation",
    ),
    "tools": ("model", "show no tool call, nor is there a tool span", "tool_loop, and retry_storm of tools"),
    "tool_content": (
        "tool",
        "have no result",
        "tool_loop, thrashing, and retry_storm where a failure shows only in the result",
    ),
    "errors": ("failed", "do not say what went wrong", "whether failures differ, which retry_storm needs"),
}


class Service:
    """One service's spans. Its instrumentors are judged together, as one may supply what another lacks."""

    def __init__(self) -> None:
        self.kinds: dict[tuple[str, Dialect], Counter[str]] = defaultdict(Counter)  # By scope and dialect.
        self._totals: Counter[str] = Counter()
        self._gaps: dict[Gap, Counter[Dialect]] = defaultdict(Counter)
        # Where two instrumentors record one call, messages on either span are enough.
        self._without_messages: list[tuple[int, int, Dialect]] = []
        self._with_messages: dict[int, int] = {}  # Span id to parent id.

    def add(self, span: RawSpan, dialect: Dialect, step: Step) -> None:
        kind = _KINDS.get(step.kind, "other")
        self.kinds[span.scope, dialect][kind] += 1
        self._totals[kind] += 1
        self._totals["failed"] += step.kind in (MODEL, TOOL) and step.error is not None
        self._totals["model and tool"] += step.kind in (MODEL, TOOL)
        self._totals["inferred calls"] += len(step.inferred_calls)
        for gap in _gaps_of(span, dialect, step):
            self._gaps[gap][dialect] += 1
        if step.user_input or step.output or step.inferred_calls:
            self._with_messages[span.span_id] = span.parent_id
        elif step.kind == MODEL and step.error is None and not _has_cut_messages(span, dialect):
            self._without_messages.append((span.span_id, span.parent_id, dialect))

    def findings(self) -> Iterator[tuple[str, str, str]]:
        """What the spans lack, what that hides, and the fix."""
        parents = set(self._with_messages.values())
        self._gaps["content"] = Counter(
            dialect
            for span_id, parent_id, dialect in self._without_messages
            if span_id not in parents and parent_id not in self._with_messages
        )
        for gap, (among, problem, hides) in _GAPS.items():
            count, total = self._gaps[gap].total(), self._totals[among]
            if count and self._matters(gap, count):
                ((dialect, _),) = self._gaps[gap].most_common(1)
                fix = dialect.table.advice.get(
                    gap, f"The table `{dialect.table.name}` has no advice on this."
                )
                yield f"{count:,} of {total:,} {among} spans {problem}.", hides, fix
        if not self._totals["model"]:
            fix = "Add an instrumentor for the model's client (docs/frameworks.md)."
            yield "There are no model spans.", "turns, tokens and most patterns", fix

    def _matters(self, gap: Gap, count: int) -> bool:
        if gap == "tools":
            return not self._totals["tool"] and not self._totals["inferred calls"]
        return gap != "root" or count > 1  # One lone call is not a loop.


class Checkup:
    """The findings on some spans, by service. It holds names and counts, never content."""

    def __init__(self, spans: Iterable[RawSpan], settings: Settings) -> None:
        self.services: dict[str, Service] = defaultdict(Service)
        self.spans = 0
        self.unread_keys: Counter[str] = Counter()  # They look like GenAI keys, but no dialect took the span.
        reader = Reader(settings)
        for span in spans:
            self.spans += 1
            if step := reader.read(span):
                dialect, _ = reader.plan(span.scope, span.attributes, bool(span.events))
                self.services[span.service or "unknown"].add(span, dialect, step)
            elif len(self.unread_keys) < _LISTED:
                self.unread_keys.update(
                    k for k in span.attributes if any(w in k.lower() for w in _GENAI_WORDS)
                )

    def __str__(self) -> str:
        return "\n".join(map(printable, self._lines()))

    def _lines(self) -> Iterator[str]:
        yield f"Read {self.spans:,} spans." + ("" if self.services else " None is a GenAI span.")
        for name, service in self.services.items():
            yield from ("", f"Service {name}")
            for (scope, dialect), kinds in service.kinds.items():
                counts = ", ".join(
                    f"{kinds[kind]:,} {kind}" for kind in (*_KINDS.values(), "other") if kinds[kind]
                )
                yield f"  dialect {dialect.table.name}, from {scope or 'a scope with no name'}: {counts}"
            findings = list(service.findings())
            for problem, hides, fix in findings:
                yield from ("", f"  {problem}", f"    hides: {hides}", f"    fix: {fix}")
            if not findings:
                yield "  Nothing is missing: every pattern can be seen."
        if self.unread_keys:
            keys = ", ".join(key for key, _ in self.unread_keys.most_common(_LISTED))
            yield from ("", f"No dialect reads the spans with these keys: {keys}")
            yield "  fix: Write a table for them (docs/dialects.md), and name it in STEADYSPAN_DIALECTS."
        elif not self.services:
            yield "  fix: Turn on your framework's tracing or add its instrumentor (docs/frameworks.md)."


def _gaps_of(span: RawSpan, dialect: Dialect, step: Step) -> Iterator[Gap]:
    if step.kind in (MODEL, TOOL) and step.error == _NO_TEXT:
        yield "errors"
    if step.flags & CUT:
        yield "cut"
    if step.kind == TOOL and step.result is None and _ought_to_answer(span, step):
        yield "tool_content"
    if step.kind != MODEL:
        return
    if not step.inferred_calls:
        yield "tools"
    if span.is_local_root:
        yield "root"
    if sum(not key.startswith("steadyspan.") for key in span.attributes) == _ATTRIBUTE_LIMIT:
        yield "limit"
    if step.error is None and not step.input_tokens:
        yield "tokens"
    if _has_cut_messages(span, dialect):
        yield "cut"


def _ought_to_answer(span: RawSpan, step: Step) -> bool:
    """A call that failed or paused has no result, and a protocol span leaves it to the span above."""
    return step.error is None and span.error is None and not step.flags


def _has_cut_messages(span: RawSpan, dialect: Dialect) -> bool:
    sources = dialect.table.sources("input") + dialect.table.sources("output")
    stored = (span.attributes.get(source.key) for source in sources if source.layout == "json")
    return any(isinstance(v, str) and v.startswith(('[{"', '{"')) and parse(v) is None for v in stored)
