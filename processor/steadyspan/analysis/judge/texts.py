"""Reads the files again, for what was said and done in each step of the chosen runs."""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from typing import Final, Literal, NamedTuple, TypeAlias

from steadyspan.analysis import load
from steadyspan.analysis.judge.cases import Case
from steadyspan.analysis.traces import OnlyTraces
from steadyspan.analysis.turns import Turn, turns
from steadyspan.dialects.content import messages_at
from steadyspan.dialects.history import Message
from steadyspan.dialects.messages import REPLY, SYSTEM, TEXT_TYPES, USER, read_call, read_message, text_of
from steadyspan.dialects.outcome_table import load_outcomes
from steadyspan.dialects.payload import MALFORMED, Payloads, parse
from steadyspan.dialects.plan import value_at
from steadyspan.dialects.results import Envelopes
from steadyspan.dialects.step import LENGTH_LIMIT, MODEL, TOOL, Record, Step
from steadyspan.inputs.files import InputError, Inputs
from steadyspan.inputs.raw import RawSpan
from steadyspan.kernels.text import utf8
from steadyspan.runs.duplicates import is_same_call, merge
from steadyspan.settings import Settings

Kind: TypeAlias = Literal["system", "earlier", "user", "reply", "call", "result", "error"]
_Place: TypeAlias = tuple[int, int]  # A trace id and a span id.

_HEAD, _TAIL = 16_000, 4_000  # The characters that are read of a longer text.
_SHORT_ENVELOPE, _ROUTINE_CALLS = 80, 10
_CALLS: Final = 8  # That are shown of one step.


class Text(NamedTuple):
    kind: Kind
    text: str
    tool: str | None = None  # Of a call.
    fingerprint: int = 0  # Of an error.

    @property
    def error(self) -> int | str:
        """Equal for the same error."""
        return self.fingerprint or self.text


def with_texts(
    inputs: Inputs, settings: Settings, cases: Sequence[Case]
) -> Iterator[tuple[Case, list[list[Text]]]]:
    """Each case with its steps' texts. Only one run's are in memory at a time."""
    if not cases:
        return
    by_trace, missing = defaultdict(list), Counter[str]()
    for case in cases:
        for trace_id in {span.trace_id for span in case.spans}:
            by_trace[trace_id].append(case)
            missing[case.id] += 1
    reader, found = _TextReader(settings, by_trace, cases), defaultdict[str, dict[_Place, Step]](dict)
    with closing(load.Traces(inputs, reader, alone=True)) as traces:
        for judged in traces.replays(settings, by_trace.__contains__):
            for trace_id, records in judged.traces:
                steps = _steps(trace_id, records)
                for case in by_trace.get(trace_id, ()):
                    found[case.id] |= steps
                    missing[case.id] -= 1
                    if not missing[case.id]:
                        yield case, _texts(case, found.pop(case.id), reader)
    inputs.on_progress("Judging", 1)  # The last trace may not be among these.
    if missing.total():
        raise InputError(f"{inputs} changed while it was being read")


def _steps(trace_id: int, records: Sequence[Record]) -> dict[_Place, Step]:
    """A tool's step is completed from a span inside it that records the same call."""
    steps = {(trace_id, record.span_id): record.step for record in records if record.step}
    for record in records:
        outer = steps.get(above := (trace_id, record.parent_id))
        if outer and record.step and outer.kind == TOOL and is_same_call(record.step, outer):
            steps[above] = merge(outer, record.step)
    return steps


def _texts(case: Case, found: dict[_Place, Step], reader: "_TextReader") -> list[list[Text]]:
    places = [(span.trace_id, span.record.span_id) for span in case.spans]
    spans = [
        span._replace(step=found.get(at, span.step)) for span, at in zip(case.spans, places, strict=True)
    ]
    context = {at[1]: reader.context[at] for at in places if at in reader.context}
    steps = [
        list(_of_turn(turn, context.get(turn.model.span_id, []) if turn.model else [], reader.envelopes))
        for turn in turns(spans, case.verdict)
    ]
    _drop_routine_arguments(steps)
    return steps


def _drop_routine_arguments(steps: list[list[Text]]) -> None:
    """Such as a working folder or a time limit that most calls of a tool share. The first call keeps them."""
    by_tool = defaultdict(list)
    for own in steps:
        for at, text in enumerate(own):
            if text.tool and text.text.startswith("{") and isinstance(value := parse(text.text), dict):
                pairs = [json.dumps({k: v}, ensure_ascii=False)[1:-1] for k, v in value.items()]
                by_tool[text.tool].append((own, at, pairs))
    for calls in (calls for calls in by_tool.values() if len(calls) >= _ROUTINE_CALLS):
        counts, seen = Counter(pair for _, _, pairs in calls for pair in pairs), set[str]()
        for own, at, pairs in calls:
            kept = [pair for pair in pairs if pair not in seen or 2 * counts[pair] <= len(calls)]
            if 0 < len(kept) < len(pairs):
                own[at] = own[at]._replace(text=_text(f"{{{', '.join(kept)}, …}}"))
            seen.update(pairs)


def _of_turn(turn: Turn, context: list[Text], envelopes: Envelopes) -> Iterator[Text]:
    if turn.model:
        step = turn.model.step
        texts = *context, Text("user", _text(step.user_input)), Text("reply", _text(step.output))
        yield from (text for text in texts if text.text and text.kind != "call")
        if step.has_failed():
            yield Text("error", _text(step.error) or "The model call failed.", None, step.fingerprint)
        elif step.flags & LENGTH_LIMIT:
            yield Text("error", "The reply stopped at the output limit.")
    failed_first = sorted(range(len(turn.calls)), key=lambda at: not turn.calls[at].step.has_failed())
    for call in (turn.calls[at].step for at in sorted(failed_first[:_CALLS])):
        yield Text("call", _text(call.arguments), call.tool or "tool")
        result, error = (_output(_text(kept), envelopes) for kept in (call.result, call.error))
        if call.has_failed():
            yield Text("error", result if error in result else f"{error}\n{result}", None, call.fingerprint)
        elif result:
            yield Text("result", result)
    if (more := len(turn.calls) - _CALLS) > 0:
        yield Text("call", f"({more:,} more left out)")
    if not turn.calls:
        yield from [text for text in context if text.kind == "call"][:_CALLS]


def _output(result: str, envelopes: Envelopes) -> str:
    """A long envelope, with its ids and timings, is reduced to its exit code."""
    output, code = envelopes.strip(result)
    if len(result) - len(output) <= _SHORT_ENVELOPE:
        return result
    return f"exit code {code}\n{output}" if code or (code == 0 and not output) else output


def _text(kept: bytes | str | None) -> str:
    text = utf8(kept or "").decode(errors="replace").strip()
    return text if len(text) <= _HEAD + _TAIL else f"{text[:_HEAD]} …\n{text[-_TAIL:]}"


class _Readable(Payloads):
    """Makes the reader keep each text where it would put a digest."""

    digest = staticmethod(lambda text: _text(text).encode())

    def media_word(self, media: str | bytes) -> str | None:
        return "[media]"


_PAYLOADS: Final = _Readable((), ())


class _TextReader(OnlyTraces):
    """Reads only some traces. `context` gets what no step holds, for the spans at which it matters."""

    def __init__(self, settings: Settings, trace_ids: Container[int], cases: Sequence[Case]) -> None:
        super().__init__(settings, trace_ids, _Readable)
        self.context: dict[_Place, list[Text]] = {}
        self.envelopes = Envelopes(load_outcomes(settings.outcomes))
        self._firsts = {case.steps[0].span_ids[0] for case in cases}
        self._openings = {step.span_ids[0] for case in cases for step in case.steps if step.turn == 1}
        self._without_calls = {step.span_ids[0] for case in cases for step in case.steps if not step.tool}

    def read(self, span: RawSpan) -> Step | None:
        step = super().read(span)
        if step and step.kind == MODEL:
            place, texts = (int.from_bytes(span.trace_id), span.span_id), list[Text]()
            with suppress(*MALFORMED):
                if span.span_id in self._without_calls:
                    texts += self._unanswered_calls(span)
                if span.span_id in self._openings or span.span_id in self._firsts:
                    texts += self._background(span)
            # Log records tell of the same span, before or after it, and each may have only a part.
            if new := [text for text in texts if text.text or text.tool]:
                kinds = {text.kind for text in new}
                self.context[place] = [t for t in self.context.get(place, ()) if t.kind not in kinds] + new
        return step

    def _unanswered_calls(self, span: RawSpan) -> Iterator[Text]:
        """A run can end on a call that has no span, such as one that hands in its answer."""
        for message in self._messages(span, "assistant"):
            for _, name, arguments in map(read_call, read_message(message)[2]):
                yield Text("call", _text(_PAYLOADS.open(arguments)[0]), _text(str(name))[:200])

    def _background(self, span: RawSpan) -> Iterator[Text]:
        """An agent's system prompt, and what was said before the run began."""
        place = self.plan(span.scope, span.attributes, bool(span.events))[1].places.get("instructions")
        prompts = [_PAYLOADS.open(value_at(span.attributes, span.events, place))[0] or ""] if place else []
        said, earlier = list[str](), 0
        for message in self._messages(span, "user"):
            kind, blocks, _, _ = read_message(message)
            text = "\n".join(str(text_of(block)) for type_, block in blocks if type_ in TEXT_TYPES)
            if kind == SYSTEM:
                prompts.append(text)
            elif kind in (USER, REPLY) and text:
                said.append(f"{'user' if kind == USER else 'agent'}: {text}")
            earlier = len(said) if kind == REPLY else earlier  # What follows is the step's own input.
        yield Text("system", sys.intern(_text("\n".join(dict.fromkeys(prompts)))))
        if span.span_id in self._firsts:
            yield Text("earlier", _text("\n".join(said[:earlier])))

    def _messages(self, span: RawSpan, role: Literal["user", "assistant"]) -> Iterable[Message]:
        """A model span's input or its output, oldest first."""
        plan = self.plan(span.scope, span.attributes, bool(span.events))[1]
        for source in plan.inputs if role == "user" else plan.outputs:
            if messages := list(messages_at(source, span.attributes, span.events, role, {})):
                return reversed(messages)
        return ()
