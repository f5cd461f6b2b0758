"""Builds runs from what happened in a session. Each format's reader only says what happened.

Times are in nanoseconds, and zero if the transcript has none. A *key* is a text that stands for a request or
a reply in every copy of the transcript. Ids are made from keys, so what two files repeat is counted once.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from steadyspan.inputs.compression import DAMAGE, decompressed
from steadyspan.inputs.exports import values
from steadyspan.inputs.format import BadRecord, Part
from steadyspan.inputs.raw import BadRequest, RawSpan
from steadyspan.inputs.transcripts import prompts
from steadyspan.inputs.transcripts.source import Source
from steadyspan.inputs.transcripts.spans import TICK_NS, Call, Run, Turn

_Row = TypeVar("_Row")
_BATCH = 128  # Spans.


class Session:
    """One transcript. It holds each agent's last turn, and a few numbers for each run and row."""

    def __init__(self, program: str, provider: str | None = None) -> None:
        self.program, self.provider = program, provider
        self.id: str | None = None
        self.spans: list[RawSpan] = []
        self.runs: list[Run] = []
        self.main = Agent(self, program)
        self.sub_agents: list[Agent] = []
        self._seen: set[int] = set()

    def is_new(self, key: str) -> bool:
        """Whether this is the first time that a row has come."""
        known = len(self._seen)
        self._seen.add(hash(key))
        return len(self._seen) > known

    def sub_agent(self, name: str | None, under: tuple[Run, int] | None = None) -> "Agent":
        """An agent that works under a span, or else in whichever run is going on when it is asked."""
        self.sub_agents.append(agent := _SubAgent(self, name or "sub-agent", under))
        return agent

    def begin_run(self, request: str, start_ns: int, is_elsewhere: bool = False) -> Run:
        """`is_elsewhere`: the request is in another file, and this one has only a sub-agent's part in it."""
        # A UUID is kept, so that a search for it finds the transcript. A shorter id is only the session's.
        is_unique = len(request) >= 32 and request.strip("0-")
        trace_id = values.trace_id(request if is_unique else f"{self.id} {request}")
        if not self.runs or self.runs[-1].trace_id != trace_id:
            self.runs.append(Run(trace_id, self.program, start_ns, is_elsewhere=is_elsewhere))
        return self.runs[-1]

    def play(self, rows: Iterable[_Row | BadRecord], take: Callable[[_Row], object]) -> Iterator[Part]:
        """Has `take` act on each row, and yields the spans that come of it."""
        for row in rows:
            if isinstance(row, BadRecord):
                yield row
                continue
            take(row)
            if len(self.spans) >= _BATCH:
                yield from self.ready()

    def ready(self) -> Iterator[Part]:
        """The spans so far, if they are enough for a batch."""
        if len(self.spans) >= _BATCH:
            spans, self.spans = self.spans, []
            yield spans

    def finish(self, parts: Iterable[Part]) -> Iterator[Part]:
        """`parts`, and then the spans that are still open, also if the file breaks off."""
        try:
            yield from parts
        except (*DAMAGE, BadRequest):
            yield self._rest()
            raise
        yield self._rest()

    def _rest(self) -> list[RawSpan]:
        for agent in self.main, *self.sub_agents:
            agent.close()
        # Roots come last, as a sub-agent can work on after the next request has begun.
        return self.spans + [
            run.agent_span(
                run.span_id(), 0, self.main.name, self.id, run.start_ns, run.end_ns + TICK_NS, run.error
            )
            for run in self.runs
            if not run.is_elsewhere
        ]


def included(file: Path, read: Callable[[Source], Iterable[Part]]) -> Iterator[Part]:
    """What `read` makes of a file that belongs to the one that is being read. Its problems name it."""
    try:
        with file.open("rb") as raw:
            for part in read(Source(decompressed(raw))):
                if isinstance(part, BadRecord):
                    part = BadRecord(part.line, f"in {file}: {part.reason}")
                yield part
    except (*DAMAGE, BadRequest) as error:
        yield BadRecord(1, f"{file} cannot be read: {getattr(error, 'strerror', None) or error}")


class Agent:
    """The agent that the user talks to. Each request that gets a reply begins a run."""

    def __init__(self, session: Session, name: str) -> None:
        self.name = name
        self.model: str | None = None  # For turns that name none.
        self.turn: Turn | None = None  # The last one, which gets its span when the next begins.
        self.clock = TICK_NS
        self._session = session
        self._run: Run | None = None
        self._span_id = 0
        self._request: str | None = None  # The key of one that has had no reply yet.
        self._inputs: list[str] = []
        self._is_compacted = False
        self._waiting: dict[str, tuple[Turn, Call]] = {}

    # What it is told

    def hear(self, key: str, ns: int, text: str, can_request: bool = True) -> bool:
        """A message in the user's role, which the program may have written. True if it is a request."""
        kind, text = prompts.sort(text)
        if kind == prompts.COMMAND:
            kind = prompts.CONTEXT if self.turn and self.turn.calls else prompts.REQUEST
        if is_request := kind == prompts.REQUEST and can_request:
            self._end_turn()
            self._request, self.clock = key, ns or self.clock
        if kind == prompts.SUMMARY:
            self.compact()
        elif kind != prompts.CONTEXT:
            self.note(ns, text)
        return is_request

    def withdraw(self) -> None:
        """What seemed to be a request was not put to the model."""
        self._request, self._inputs = None, []

    def note(self, ns: int, text: str) -> None:
        """Something for the next turn's input, which is no new request."""
        self.wait(ns)
        if text:
            self._inputs.append(text)

    def compact(self) -> None:
        self._is_compacted = True

    def wait(self, ns: int) -> None:
        """The next turn begins no earlier than this."""
        if ns > self.clock:
            self.clock = ns

    @property
    def has_news(self) -> bool:
        """Whether anything has reached it since its last turn began."""
        return bool(self._inputs) or not self.turn or self.turn.is_answered

    # What it does

    def reply(self, key: str, ns: int) -> Turn:
        """The turn with this key, for the caller to fill in. It is a new one, unless it is the last."""
        if (turn := self.turn) is None or turn.key != key:
            self._end_turn()
            if self._request is not None or self._run is None:
                self._begin(self._request or key)
            turn = Turn(key, self.clock, self.clock, self._inputs, self._is_compacted, model=self.model)
            self.turn, self._request, self._inputs, self._is_compacted = turn, None, [], False
        # A tool can end while the reply is still being written, but a turn's span must end before its calls.
        if not turn.is_answered:
            self.clock = turn.end_ns = max(ns, self.clock + TICK_NS)
        return turn

    def fail(self, key: str, ns: int, message: str | None) -> None:
        """A model call that ended in an error."""
        self.reply(key, ns).error = message or ""

    def call(self, call_id: str | None, name: str | None, arguments: Any) -> None:
        """A tool call of the last turn. Nothing happens if that has it already."""
        turn = self.turn
        assert turn and self._run
        if (key := call_id or f"{turn.key} {len(turn.calls)}") not in turn.calls:
            if key in self._waiting:  # Some servers use the same ids in every reply.
                self.answer(key, 0, None)
            span_id = self._run.span_id(f"call {turn.key} {key}")
            turn.calls[key] = call = Call(span_id, call_id, name or "unknown", arguments, turn.end_ns)
            self._waiting[key] = turn, call

    def answer(self, call_id: str | None, ns: int, result: str | None, has_failed: bool = False) -> bool:
        """The result of a call, by default the last turn's first without one. False if none awaits it."""
        if not call_id and self.turn:
            call_id = next((key for key in self.turn.calls if key in self._waiting), None)
        if not (self._run and call_id in self._waiting):
            return False
        turn, call = self._waiting.pop(call_id or "")
        call.asked_ns = turn.end_ns
        if result is None:  # It never ended, so it keeps its place in its turn.
            call.end_ns = turn.end_ns + 1
        else:
            self.clock = call.end_ns = max(ns, self.clock + TICK_NS)
        turn.is_answered = True
        self._session.spans.append(self._run.tool_span(call, self._span_id, result, has_failed))
        return True

    def awaits(self, call_id: str | None) -> bool:
        return call_id in self._waiting

    def delegate(self, call_id: str | None, name: str | None) -> "Agent":
        """A sub-agent that works under one of the tool calls that await a result."""
        waiting = self._waiting.get(call_id or "")
        under = (self._run, waiting[1].span_id if waiting else self._span_id) if self._run else None
        agent = self._session.sub_agent(name, under)
        agent.clock = self.clock
        return agent

    def close(self) -> None:
        """Give everything so far its span."""
        self._end_turn()
        for key in list(self._waiting):
            self.answer(key, 0, None)

    def _begin(self, request: str) -> None:
        self.close()
        self._run = self._session.begin_run(request, self.clock)
        self._span_id = self._run.span_id()

    def _end_turn(self) -> None:
        if (turn := self.turn) and self._run:
            self.turn = None
            self._conclude(turn.error)
            if turn.is_model_call:
                self._session.spans.append(self._run.model_span(turn, self._span_id, self._session.provider))

    def _conclude(self, error: str | None) -> None:
        """A turn is over. The work has failed if its last model call has."""
        assert self._run
        self._run.error = error


class _SubAgent(Agent):
    """It begins no runs. It has an agent span in each run in which it is asked for something."""

    def __init__(self, session: Session, name: str, under: tuple[Run, int] | None) -> None:
        super().__init__(session, name)
        self._under, self._parent_id, self._start_ns, self._end_ns = under, 0, 0, 0
        self._error: str | None = None

    def close(self) -> None:
        super().close()
        if run := self._run:
            ids, end_ns = (self._span_id, self._parent_id), self._end_ns
            self._session.spans.append(
                run.agent_span(*ids, self.name, None, self._start_ns, end_ns, self._error)
            )
        self._run = None

    def _begin(self, request: str) -> None:
        runs = self._session.runs or [self._session.begin_run(request, self.clock)]
        run = runs[max(bisect_right(runs, self.clock, key=lambda run: run.start_ns) - 1, 0)]
        if run is not self._run:
            self.close()
            self._run, self._parent_id = self._under or (run, run.span_id())
            self._under, self._span_id, self._start_ns = (
                None,
                self._run.span_id(f"agent {request}"),
                self.clock,
            )

    def _conclude(self, error: str | None) -> None:
        self._error, self._end_ns = error, self.clock + 2  # After a call that never ended.
