"""Judges a trace's spans as they pass, before their root has come."""

from collections.abc import Callable
from typing import Final

from steadyspan.dialects.step import AGENT, OTHER, Record
from steadyspan.gateway.alarms import Alarm, Alarms
from steadyspan.gateway.gaps import Arrivals, Timeline
from steadyspan.runs.engine import Engine
from steadyspan.runs.link import link, stand_in
from steadyspan.runs.replay import judge_all
from steadyspan.runs.run import MAX_OPEN
from steadyspan.runs.table import RunTable, TracedRun
from steadyspan.runs.tree import Node, bears_name
from steadyspan.verdict import STATES, Attributes

_LIVE_BYTES: Final = 1200  # Its Python objects, as measured.
_NODE_BYTES: Final = 500


class LiveRun:
    """Steps are judged at once, under stand-ins for their parents. An agent span gets a replay."""

    __slots__ = (
        "_agents_seen",
        "_agents_top",
        "_alarms",
        "_continued",
        "_engine",
        "_missing",
        "_timeline",
        "_top",
        "_trace_id",
    )

    def __init__(
        self, engine: Engine, trace_id: int, first: Record, ended: RunTable, alarms: Alarms | None
    ) -> None:
        """`ended` has the runs that this trace may continue."""
        self._engine, self._trace_id, self._timeline = engine, trace_id, Timeline()
        self._top = stand_in(0, None, trace_id, first)
        self._top.needs_suspects = False
        self._missing: dict[int, Node] = {}
        # Agents are replayed into one run, so that one who speaks again goes on with its sequence.
        self._agents_top: Node | None = None
        self._agents_seen: set[int] = set()
        self._alarms = alarms
        self._continued: tuple[TracedRun, int] | None = None  # A run that may go on here, and its last trace.
        if first.step and (last := ended.conversations.get(first.step.conversation or "")):
            self._continued = last.fork(last.team.copy()), last.trace_id
            engine.keep_conversation(self._continued[0])

    def size(self, span_bytes: int) -> int:
        """The bytes that it holds beside those on the engine's meter. A stand-in keeps its last step."""
        stand_ins = (_NODE_BYTES + 2 * span_bytes) * len(self._missing)
        return _LIVE_BYTES + stand_ins + _NODE_BYTES // 5 * len(self._agents_seen)

    def judge(
        self, records: list[Record], arrivals: Arrivals, subtree_of: Callable[[Record], list[Record] | None]
    ) -> dict[int, Attributes]:
        """Attributes by span id. `subtree_of` gives None if the trace has been replayed too often."""
        linked = link(self._trace_id, records, self._top, self._missing)
        while len(self._missing) > MAX_OPEN:
            del self._missing[next(iter(self._missing))]
        self._timeline.cap(linked)
        if arrivals.is_disordered or self._engine.settings.agents:
            # An agent that is not named yet may turn out to have more lenient settings.
            for _, node in linked:
                node.is_capped |= arrivals.is_disordered or not (node.step and node.step.agent)
        attributes = judge_all(self._engine, linked)
        self._note_alarm(self._top.run)
        for record, _ in linked:
            if (step := record.step) is None:
                continue
            is_agent = step.kind == AGENT or (step.kind == OTHER and self._is_named_after_an_agent(record))
            if is_agent and (subtree := subtree_of(record)):
                attributes |= self._replay(record, subtree, arrivals)
        return attributes

    def _note_alarm(self, run: TracedRun | None) -> None:
        if self._alarms and run and (worst := run.totals.worst) and STATES[worst.state] == "unstable":
            earlier = self._continued[1:] if self._continued and run is self._continued[0] else ()
            self._alarms.note(Alarm(self._trace_id, run.service, worst.suspect.agent, run.verdict()), earlier)

    def _is_named_after_an_agent(self, record: Record) -> bool:
        sequences = self._top.run.sequences() if self._top.run else ()
        return any(sequence.agent and bears_name(record.name, sequence.agent) for sequence in sequences)

    def _replay(self, agent: Record, subtree: list[Record], arrivals: Arrivals) -> dict[int, Attributes]:
        top = Node(agent.parent_id, "", agent.start_ns, None, self._trace_id)
        # The steps of agents within this one are in the shared run already.
        if is_apart := not self._agents_seen.isdisjoint(record.span_id for record in subtree):
            above = top
        else:
            above = self._agents_top = self._agents_top or top
        self._agents_seen.add(agent.span_id)
        linked = link(self._trace_id, subtree, above, {agent.parent_id: above})
        is_partial = arrivals.review(agent, linked) or arrivals.top_has_left
        attributes = judge_all(self._engine, linked)
        self._note_alarm(above.run)
        if is_partial and (verdict := attributes.get(agent.span_id)):
            signals = verdict["steadyspan.signals"]
            assert isinstance(signals, tuple)
            verdict["steadyspan.signals"] = tuple(dict.fromkeys((*signals, "partial")))
        if is_apart and top.run:
            self._engine.drop(top.run)
        return attributes

    def close(self) -> None:
        for top in self._top, self._agents_top:
            if top and top.run:
                self._engine.drop(top.run)
