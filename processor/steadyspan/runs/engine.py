"""The one engine: ended spans in, attributes and run reports out."""

from copy import copy
from typing import Final

from steadyspan.attribution.candidates import Trail
from steadyspan.dialects.dialect import MAX_TOKENS
from steadyspan.dialects.step import AGENT, CONTROL_FLOW, MCP, MODEL, TOOL, Step
from steadyspan.kernels.stability import AMENDS, DELEGATES, SAW_TOKENS, Readings, plain_turn
from steadyspan.runs.duplicates import is_same_call, merged
from steadyspan.runs.run import MAX_OPEN, Invocation, Tally
from steadyspan.runs.sequence import USUAL_TURN_SECONDS
from steadyspan.runs.table import Ledger
from steadyspan.runs.totals import PARTIAL, note_trouble, step_attributes, suspect_of, verdict_of
from steadyspan.runs.tree import Node
from steadyspan.runs.usage import Usage
from steadyspan.verdict import Attributes, Verdict

_SLOW_NS: Final = USUAL_TURN_SECONDS * 10**9


class Engine(Ledger):
    """Judges spans as they end, descendants first. Any number of threads may call it."""

    def end(self, node: Node, step: Step | None, failed: bool, end_ns: int) -> Attributes | None:
        """The attributes for a span that has just ended, or None if it is no part of an agent's work."""
        parent = node.parent
        if step is None:
            attributes = None
        elif step.kind == MODEL:
            attributes = self._model(node, step, end_ns)
            if parent is not None and not node.busy:
                return attributes
        elif step.kind == TOOL:
            attributes = self._tool(node, step, end_ns)
        else:
            attributes = None
            failed = failed and not step.flags & CONTROL_FLOW
            if step.kind == AGENT or node.invocations:
                attributes = self._agent(node, step, failed, end_ns)

        if node.invocations:
            self._close_all(node, end_ns)
        if parent is not None:
            if node.inner is not None and attributes is None:
                parent.inner, parent.busy = node.inner, True
            if node.usage_below:
                parent.usage_below = parent.busy = True
        elif node.run is not None:
            run = self._run(node)
            if report := self._finish(run, end_ns, failed):
                own = attributes if attributes and "steadyspan.turn" in attributes else {}  # As a step.
                attributes = own | report.verdict.to_attributes("run")
        return attributes

    def _model(self, node: Node, step: Step, end_ns: int) -> Attributes:
        invocation = self._owner(node, step)
        run = invocation.run
        attributes: Attributes = {}
        with run.lock:
            inner, (node.parent or node).inner = node.inner, step
            if inner is not None and is_same_call(inner, step):
                state = self._amend(invocation, node, inner, step)
            else:
                if step.node or step.parent_node:
                    run.branch(invocation, step, node.span_id)
                usage = invocation.usage_of((step.provider, step.model))
                if step.is_plain():
                    tokens = step.input_tokens, step.output_tokens
                    cache = step.cache_read_tokens, step.cache_write_tokens
                    self.turn(attributes, invocation, usage, node, end_ns, *tokens, cache)
                    return attributes
                usage.add(Usage.of(step))
                run.end_ns, run.sweeps_idle = end_ns, 0
                state = invocation.sequence.model_step(step, node.span_id, node.start_ns / 1e9, end_ns / 1e9)
                _leave_trail(invocation, step, node)
            readings = invocation.sequence.readings
            _note_turn(attributes, invocation, readings, state)
            if readings.drift >= 0:
                attributes["steadyspan.drift"] = readings.drift
            if readings.redundancy >= 0:
                attributes["steadyspan.redundancy"] = readings.redundancy
            return attributes

    def turn(
        self,
        attributes: Attributes,
        invocation: Invocation,
        usage: Usage,
        node: Node,
        end_ns: int,
        input_tokens: int,
        output_tokens: int,
        cache: tuple[int, int] | None,
    ) -> bool:
        """Judge a model call of which only the tokens are known, and write its attributes.

        Does nothing, and is false, if the invocation is over or a count is not a whole number in range.
        """
        cached = 0
        try:
            if cache:
                cached = cache[0] + cache[1]
                if not 0 <= cache[0] | cache[1] <= MAX_TOKENS:
                    return False
            if not 0 <= input_tokens | output_tokens <= MAX_TOKENS:
                return False
        except TypeError:
            return False
        run = invocation.run
        with run.lock:
            if not invocation.open:
                return False
            run.end_ns = end_ns
            run.sweeps_idle = 0
            usage.calls += 1
            usage.input_tokens += input_tokens
            usage.output_tokens += output_tokens
            if cached and cache:
                usage.cache_read_tokens += cache[0]
                usage.cache_write_tokens += cache[1]
            if end_ns - node.start_ns > _SLOW_NS:
                invocation.sequence.discount((end_ns - node.start_ns) / 1e9)
            readings = invocation.sequence.readings
            state = plain_turn(readings, node.span_id, input_tokens, output_tokens, cached)
            _note_turn(attributes, invocation, readings, state)
            return True

    def _amend(self, invocation: Invocation, node: Node, inner: Step, outer: Step) -> int:
        """Two instrumentors recorded one call. The outer span adds only what the inner one lacked."""
        added = copy(outer)
        if inner.input_tokens or inner.output_tokens:
            added.input_tokens = added.output_tokens = added.cache_read_tokens = added.cache_write_tokens = 0
        if inner.output or inner.user_input:
            added.output, added.user_input, added.inferred_calls = None, None, ()
        if added.output or added.user_input:
            _leave_trail(invocation, outer, node)
        elif not (added.input_tokens or added.output_tokens):
            return invocation.sequence.readings.state
        invocation.usage_of((outer.provider, outer.model)).add(Usage.of(added, calls=0))
        seconds = invocation.run.end_ns / 1e9
        return invocation.sequence.model_step(added, node.span_id, seconds, seconds, AMENDS)

    def _tool(self, node: Node, step: Step, end_ns: int) -> Attributes | None:
        if outer := node.doubled_tool(step):
            outer.inner = merged(step, node.inner)
            return None
        if node.parent is None and step.flags & MCP and not node.busy:
            return None  # The server's side of a call that belongs to the client's run.
        if node.inner is not None:
            step = merged(step, node.inner)
        invocation = self._owner(node, step)
        run = invocation.run
        with run.lock:
            run.end_ns, run.sweeps_idle = end_ns, 0
            if step.node:
                run.branch(invocation, step, node.span_id)
            flags = DELEGATES if node.delegates else 0
            state = invocation.sequence.tool_step(
                step, node.span_id, node.start_ns / 1e9, end_ns / 1e9, flags
            )
            _leave_trail(invocation, step, node)
            return _judged(invocation, state)

    def _agent(self, node: Node, step: Step, failed: bool, end_ns: int) -> Attributes:
        run = self._run(node.root())
        with run.lock:
            own = list((node.invocations or {}).values())
            self._close_all(node, end_ns)
            tally = own[0] if len(own) == 1 else _sum(own)
            if not node.usage_below and (step.input_tokens or step.output_tokens):
                node.usage_below = True
                for total in (tally, run.tally):
                    total.usage_of((step.provider, step.model)).add(Usage.of(step, calls=0))
                    total.saw |= SAW_TOKENS
                run.team.tokens += step.input_tokens + step.output_tokens
            if not run.invocations and node.parent is not None and run.root.is_over():
                self._rest(run)
            suspect = None
            if failed and node.parent:  # A root gets the suspect of its run.
                last = own[-1].sequence if own else None
                suspect = suspect_of(run, tally, node.span_id, last, step.agent)
            return verdict_of(tally, tally.saw | run.partial * PARTIAL, suspect).to_attributes("agent")

    def _owner(self, node: Node, step: Step) -> Invocation:
        parent = node.parent or node
        last = parent.owner
        if last is not None and last.open and (not step.agent or step.agent == last.agent):
            return last
        holder, agent = parent.holder(step.agent) if node.parent else (node, step.agent)
        run = self._run(holder.root())
        with run.lock:
            if len(run.invocations) >= MAX_OPEN and agent not in (holder.invocations or ()):
                run.partial = True
                self._close(next(reversed(run.invocations)))  # The newest, so that the rest stay whole.
            invocation = parent.owner = run.invocation(holder, agent, step, node.start_ns)
            parent.busy = True
            return invocation

    def _close_all(self, holder: Node, end_ns: int) -> None:
        for invocation in list((holder.invocations or {}).values()):
            with invocation.run.lock:
                invocation.run.end_ns = end_ns
                if invocation.open:
                    self._close(invocation)
            holder.usage_below |= bool(invocation.saw & SAW_TOKENS)

    def verdict(self, invocation: Invocation, *, present: bool = False) -> Verdict:
        """The verdict so far on an agent that is at work: on its worst trouble, or on its `present` one."""
        with invocation.run.lock:
            sequence = invocation.sequence
            tally: Tally = invocation
            if present and sequence.readings.state:
                tally = Tally(invocation.usage, invocation.wasted)
                note_trouble(sequence, tally)
            return verdict_of(tally, sequence.readings.saw)


def _note_turn(attributes: Attributes, invocation: Invocation, readings: Readings, state: int) -> None:
    attributes["steadyspan.state"] = "stable"
    attributes["steadyspan.turn"] = readings.turns
    if (ratio := readings.growth_ratio) >= 0.0:
        attributes["steadyspan.growth_ratio"] = ratio
    if ratio >= 0.0 or readings.saw or readings.energy:
        attributes["steadyspan.energy"] = readings.energy
    if state:
        attributes |= _judged(invocation, state)


def _judged(invocation: Invocation, state: int) -> Attributes:
    sequence = invocation.sequence
    invocation.wasted += sequence.take_waste()
    return step_attributes(
        sequence, note_trouble(sequence, invocation, invocation.run.tally) if state else None
    )


def _leave_trail(invocation: Invocation, step: Step, node: Node) -> None:
    run = invocation.run
    run.trail = run.trail or Trail()
    turn = invocation.sequence.readings.turns or 1
    run.trail.observe(step, node.span_id, invocation.holder.span_id, invocation.agent, turn)


def _sum(invocations: list[Invocation]) -> Tally:
    total = Tally()
    for invocation in invocations:
        total.add(invocation)
        if invocation.worst:
            total.keep_if_worst(invocation.worst, invocation.troubled)
    return total
