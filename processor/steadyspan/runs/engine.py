"""The engine: it finds each ended span's run and invocation, and says which attributes the span gets."""

from typing import Final

from steadyspan.dialects.step import (
    AGENT,
    CONTROL_FLOW,
    DETACHED,
    FAILURE,
    FOLLOW_UP,
    MCP,
    MODEL,
    OTHER,
    OUTCOMES,
    OVERWRITTEN,
    PRESUMED,
    TOOL,
    Step,
)
from steadyspan.kernels.stability import AMENDS, DELEGATES, SAW_TOKENS
from steadyspan.patterns.diagnose import Finding, diagnose
from steadyspan.runs.duplicates import additions, is_same_call, merge
from steadyspan.runs.report import RunReport
from steadyspan.runs.run import Invocation
from steadyspan.runs.sequence import Sequence, task_of
from steadyspan.runs.table import CONVERSATION_SECONDS, RunTable, TracedRun
from steadyspan.runs.totals import Totals
from steadyspan.runs.tree import Node
from steadyspan.verdict import STATES, Attributes, Suspect

_CALLS: Final = MODEL, TOOL


class Engine(RunTable):
    """Judges spans as they end, descendants first. For one thread at a time."""

    def judge(self, node: Node, failed: bool, end_ns: int) -> Attributes | None:
        """The attributes for a span that has just ended, or None if it is no part of an agent's work."""
        parent, step, attributes = node.parent, node.step, None
        if step is None:
            pass
        elif step.flags & PRESUMED and (node.inner or node.delegates):  # It only sums up the calls in it.
            node.step = Step(OTHER, conversation=step.conversation)
            return self.judge(node, failed, end_ns)
        elif step.kind in _CALLS:
            attributes = self._step(node, step, end_ns)
            if parent is not None and not node.is_needed:
                return attributes
        elif step.flags & FAILURE:
            node.inner = step
        else:
            failed = failed and not step.flags & CONTROL_FLOW
            if step.kind == AGENT or (node.invocations and not node.is_missing):
                attributes = self._agent(node, step, failed, end_ns)

        self._close(node, end_ns)
        if parent is not None:
            if node.inner is not None and attributes is None:
                parent.inner, parent.is_needed = node.inner, True
            if node.has_usage_below:
                parent.has_usage_below = parent.is_needed = True
        elif node.run is not None:
            is_bare = attributes is not None and "steadyspan.turn" in attributes
            run = self._run(node)
            run.service = node.service
            verdict = self.end(run, end_ns, failed, is_bare).verdict
            attributes = (attributes if attributes and is_bare else {}) | verdict.to_attributes("run")
        return attributes

    def _step(self, node: Node, step: Step, end_ns: int) -> Attributes | None:
        above, inner, amended = node.parent or node, None, None
        run, invocation = above.run, above.invocation
        # Only a span with steps in it, the first under its parent, or one that overlaps, can be a duplicate.
        if node.inner is not None or invocation is None or node.start_ns < above.call_ended_ns:
            if step.kind == TOOL and _is_recorded_elsewhere(node, step):
                return None
            step, inner = _with_duplicate(node, step)
            node.step, node.is_duplicate = step, inner is not None
        if step.kind == MODEL and step.model is None:  # Some stacks name the model only on the agent's span.
            agents = (up.step for up in node.upwards() if up.step and up.step.kind == AGENT)
            step.model = next((agent.model for agent in agents), None)
        if not (run and invocation and invocation.sequence and step.agent in (None, invocation.agent)):
            amended = _reopen(node.root(), end_ns)
            run, invocation = self._find_invocation(node, step)
        self.touch(run)

        flags = 0
        if step.kind == MODEL:
            above.inner, above.call_ended_ns = step, end_ns
            if step.flags & OVERWRITTEN:
                run.is_partial = True
        else:
            flags = DELEGATES if node.delegates else 0
            if above.is_missing:
                above.inner = step
        if inner is None:
            finding = run.take(invocation, step, node.span_id, node.start_ns, end_ns, flags, node.is_capped)
        elif added := additions(inner, step):
            finding = run.take(
                invocation, added, node.span_id, run.end_ns, run.end_ns, AMENDS, node.is_capped
            )
        else:
            finding = present_trouble(invocation, node.is_capped)
        assert invocation.sequence
        attributes = {} if node.has_left else _step_attributes(step, invocation.sequence, finding)
        if amended is not None:
            self.end_again(run, amended)
        return attributes

    def _find_invocation(self, node: Node, step: Step) -> tuple[TracedRun, Invocation]:
        """The run and the invocation of a step. Its parent remembers them for the next one."""
        above = node.parent or node
        span, agent = above.find_agent(step.agent) if node.parent else (node, step.agent)
        root = span.root()
        sequence = node.invocation.sequence if node.is_duplicate and node.invocation else None
        if root.run is None:
            sequence = self._begin_run(root, span, node, step, agent)
        run = self._run(root)
        held = span.invocations = span.invocations or []
        at_work = {invocation.agent: invocation for invocation in held if invocation.sequence}
        # Under a span that names no agent, some steps may name it and others not.
        invocation = at_work.get(agent) or (
            at_work.get(None) if agent else next(reversed(at_work.values()), None)
        )
        if invocation is None:
            sequence = sequence or self._find_sequence(run, span, agent, step, node.start_ns)
            invocation = run.begin(agent, span.span_id, step, sequence)
            _add_invocation(span, invocation, step)
        else:
            if agent and not invocation.agent:
                run.name(invocation, agent)
            held.remove(invocation)
            held.append(invocation)
        above.run, above.invocation, above.is_needed = run, invocation, True
        above.agent_span = None if span is above else span
        return run, invocation

    def _find_sequence(
        self, run: TracedRun, span: Node, agent: str | None, step: Step, start_ns: int
    ) -> Sequence | None:
        """The sequence that a new invocation under `span` goes on with."""
        if span.is_missing:
            run.is_partial = True
            if sequence := run.guessed(agent, step, start_ns):
                sequence.is_capped |= run.is_ambiguous
            return sequence
        if sequence := run.continued(agent, step, span.start_ns, start_ns):
            return sequence
        # The task can also come back to an agent that is still waiting for the one it gave it to.
        if agent and span.parent and (task := task_of(step)) is not None:
            for node in span.parent.upwards():
                for waiting in node.invocations or ():
                    if waiting.agent == agent and waiting.sequence and waiting.sequence.task == task:
                        waiting.sequence.resume(is_nested=True)
                        return waiting.sequence
        return None

    def _begin_run(
        self, root: Node, span: Node, node: Node, step: Step, agent: str | None
    ) -> Sequence | None:
        """Give a root its run, at its first step. If that continues an earlier trace, also the sequence."""
        roles = (above.role() for above in node.upwards())
        conversation = next((role.conversation for role in roles if role and role.conversation), None)
        last, sequence = self.conversations.get(conversation or ""), None
        if last and node.start_ns - last.end_ns < CONVERSATION_SECONDS * 1e9:
            if not step.flags & DETACHED:
                sequence = last.resumed(agent, step, node.start_ns, is_bare=node is root)
            elif not _is_new_request(step, last):  # Nothing else ends such a run.
                _attach(last, root, step.request)
                return last.sequence_of(agent) if span is root or span.is_missing else None
        _attach(last if last and sequence else self._new_run(root, conversation), root, step.request)
        return sequence

    def _run(self, root: Node) -> TracedRun:
        """The run under a root. Work that comes after the root's end is a run of its own."""
        run = root.run
        if run is None or run.is_ended or run.root_id != root.span_id:
            is_late, run = run is not None, self._new_run(root, None)
            _attach(run, root)
            run.is_partial |= is_late
        self.touch(run)
        return run

    def _new_run(self, root: Node, conversation: str | None) -> TracedRun:
        return self.new_run(root.start_ns, conversation, root.needs_suspects)

    def _agent(self, node: Node, step: Step, failed: bool, end_ns: int) -> Attributes:
        amended = _reopen(root := node.root(), end_ns)
        run, own = self._run(root), node.invocations or []
        last = own[-1].sequence if own else None
        for invocation in own:
            if not invocation.agent and step.agent:  # Its steps came before it did.
                run.name(invocation, step.agent)
        self._close(node, end_ns)
        totals = Totals()
        for invocation in own:
            totals.add(invocation)
        if not node.has_usage_below and (step.input_tokens or step.output_tokens):
            node.has_usage_below = True
            run.spend_without_steps(totals, step)
        run.is_ambiguous = True
        if not run.invocations and node is not root and root.is_over():
            self.wait_for_more(run)
        suspect = None
        if failed and node is not root:  # A root gets the suspect of its run.
            suspect = run.suspect(totals, node.span_id, last) or Suspect(step.agent)
        if amended is not None:
            self.end_again(run, amended)
        return totals.verdict(run.partial, suspect).to_attributes("agent")

    def _close(self, node: Node, end_ns: int) -> None:
        """Close the invocations under a span that has ended."""
        if node.invocations and (run := node.root().run):
            is_done = node.step is not None and node.step.kind in (AGENT, TOOL)
            for invocation in node.invocations:
                run.close(invocation, end_ns, is_done)
                node.has_usage_below |= bool(invocation.signals & SAW_TOKENS)
            node.invocations = None


def present_trouble(invocation: Invocation, is_capped: bool = False) -> Finding | None:
    """What is wrong with an invocation's agent now, if anything."""
    sequence = invocation.sequence
    return (
        diagnose(sequence, is_capped or sequence.is_capped) if sequence and sequence.readings.state else None
    )


def _is_recorded_elsewhere(node: Node, call: Step) -> bool:
    """Whether a tool call counts on another span. One above it is given what this one has recorded."""
    if (node.parent or node).invocation is None and (outer := node.find_duplicate(call)):
        outer.inner = merge(call, node.inner)
        return True
    # The server's side of a call belongs to the client's run.
    return node.parent is None and bool(call.flags & MCP) and not node.is_needed


def _with_duplicate(node: Node, step: Step) -> tuple[Step, Step | None]:
    """A step with what its duplicate span adds, and that span's step if it has been counted."""
    above, inner = node.parent or node, node.inner
    if inner is not None and is_same_call(inner, step):
        if step.kind == MODEL:
            return step, inner
        # The inner span has been counted only if it came before this one was known.
        return merge(step, inner), inner if node.is_missing and inner.kind == TOOL else None
    if step.kind != MODEL:
        return step, None
    if above is not node and node.start_ns < above.call_ended_ns:
        return step, above.take_twin(step, node.start_ns)
    # A framework may keep its own tree, so that the client's span lands further up.
    for holder in above.upwards() if above.invocation is None else ():
        if node.start_ns < holder.call_ended_ns:
            return step, holder.take_twin(step, node.start_ns)
    return step, None


def _reopen(root: Node, end_ns: int) -> RunReport | None:
    """A span that is made after its call can miss its root. Its run takes it, and gives its last report."""
    run = root.run
    if run is None or not run.is_ended or run.root_id != root.span_id or end_ns > run.end_ns:
        return None
    run.is_ended, run.is_partial = False, True
    return run.reported


def _is_new_request(step: Step, run: TracedRun) -> bool:
    """Ids decide where there are any, as messages may be cut short, or be the framework's own prompts."""
    if step.request and run.request:
        return step.request != run.request
    return bool(step.flags & FOLLOW_UP and step.user_input)


def _attach(run: TracedRun, root: Node, request: int = 0) -> None:
    run.request = request or run.request
    run.trace_id, run.root_id, run.service, run.is_ended = root.trace_id, root.span_id, root.service, False
    run.is_partial |= root.is_missing
    root.run, root.is_needed = run, True


def _add_invocation(span: Node, invocation: Invocation, first: Step) -> None:
    """Those that were closed early, for lack of room, are kept as one."""
    held = span.invocations or []
    closed = [other for other in held if other.sequence is None]
    for other in closed[1:]:
        closed[0].add(other)
    span.invocations = [*closed[:1], *(other for other in held if other.sequence), invocation]
    span.is_needed = True
    if first.kind == MODEL:
        for node in span.upwards():
            if node.delegates:
                break
            node.delegates = True


def _step_attributes(step: Step, sequence: Sequence, finding: Finding | None) -> Attributes:
    readings = sequence.readings
    attributes: Attributes = {"steadyspan.state": "stable", "steadyspan.turn": readings.turns or 1}
    if step.kind == MODEL:
        if (ratio := readings.growth_ratio) >= 0.0:
            attributes["steadyspan.growth_ratio"] = ratio
        if ratio >= 0.0 or readings.saw or readings.energy:
            attributes["steadyspan.energy"] = readings.energy
        if (drift := readings.drift) >= 0:
            attributes["steadyspan.drift"] = drift
        if (redundancy := readings.redundancy) >= 0:
            attributes["steadyspan.redundancy"] = redundancy
    elif step.outcome:
        attributes["steadyspan.outcome"] = OUTCOMES[step.outcome]
    if step.cause:
        attributes["steadyspan.error.cause"] = step.cause
        attributes["steadyspan.error.fingerprint"] = f"{step.fingerprint:016x}"
    if finding:
        attributes["steadyspan.state"] = STATES[finding.state]
        attributes["steadyspan.pattern"] = finding.pattern
        attributes["steadyspan.confidence"] = finding.confidence
    return attributes
