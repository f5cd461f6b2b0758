"""Sends a script that has played in the processor through the other three ends.

`gateway`, `files` and `guard` each give that end's attributes by span id, without their prefix.
"""

import functools
import json
import random
from collections import defaultdict

from click.testing import CliRunner

from cases import otlp
from scripted import PREFIX, STATES, Call, text_of
from steadyspan import Guard, Settings
from steadyspan.cli import main
from steadyspan.gateway.annotator import Annotator


def gateway(script):
    """One span a request, in the order in which they ended."""
    annotator, found = annotator_with(json.dumps(script.settings)), {}
    for span in script.spans:
        found |= otlp.ours_in_protobuf(annotator.annotate(otlp.protobuf_request(span)))
    return found


@functools.cache
def annotator_with(settings):
    """Cases share it, as traces share a gateway."""
    return Annotator(Settings.load(**json.loads(settings)), lambda *update: None, lambda run: None, 96 << 20)


def files(script):
    """`steadyspan enrich`, on the spans shuffled over three lines."""
    shuffled = random.Random(0).sample(script.spans, len(script.spans))
    lines = b"".join(otlp.json_line(shuffled[part::3]) for part in range(3))
    variables = {
        f"STEADYSPAN_{name.upper()}": ",".join(value) if isinstance(value, list) else text_of(value)
        for name, value in script.settings.items()
    }
    result = CliRunner().invoke(main, ["enrich", "-"], lines, variables, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return otlp.ours_in_json(result.stdout_bytes)


def guard(script):
    """As `Guard` asks: a guard for each run, `new_invocation` before each of an agent's items, and a
    fork for an instance whose agent is already at work. Steps get their state, and roots their verdict."""
    roots, found = script.root_ids(), {}
    trunks = defaultdict(lambda: Guard(on_trip=lambda verdict: None, **script.settings))
    forks = defaultdict(list)  # By run. Its agents share the first.
    guards, at_work = {}, {}  # By instance, its guard; by run and name, the instance on the first fork.
    for span in script.spans:
        span_id = span.context.span_id
        root = roots[span_id]
        if span_id in script.steps:
            agent, step = script.steps[span_id]
            is_first = at_work.setdefault((root, agent.name), agent) is agent
            if agent not in guards:
                if not (is_first and forks[root]):
                    forks[root].append(trunks[root].fork())
                guards[agent] = forks[root][0 if is_first else -1]
                guards[agent].new_invocation()
            found[span_id] = {"state": record(guards[agent], script.capture, agent.name, step, span)}
            if is_first and span_id == agent.steps[-1].context.span_id:
                del at_work[root, agent.name]
        if span_id == root and forks[root]:
            found[span_id] = combined([fork.verdict for fork in forks[root]])
    return found


def record(guard, capture, agent, step, span):
    """Tell a guard of one step, with as much content as the instrumentation captures."""
    common = {"agent": agent, "at": span.end_time / 1e9, "duration": (span.end_time - span.start_time) / 1e9}
    error = step.error and type(step.error_type, (Exception,), {})("" if capture == "none" else step.error)
    if isinstance(step, Call):
        content = () if capture == "none" else (step.arguments, None if error else step.result)
        return guard.record_tool(step.tool, *content, error=error, **common)
    if capture == "full":
        for text in step.user_input:
            guard.record_user(text, agent=agent, at=common["at"])
    value = span.attributes.get
    return guard.record_turn(
        value("gen_ai.usage.input_tokens"),
        value("gen_ai.usage.output_tokens"),
        step.reply if capture in ("full", "messages") and not error else None,
        messages=json.loads(f"[{','.join(step.prompt)}]") if capture == "messages" else None,
        model=value("gen_ai.request.model"),
        cache_read_tokens=value("gen_ai.usage.cache_read.input_tokens"),
        finish_reason=value("gen_ai.response.finish_reasons", [None])[0],
        compacted=value("gen_ai.conversation.compacted", False),
        error=error,
        **common,
    )


def combined(verdicts):
    """A fork's verdict is on its own path, so a run's is the worst of them, with the totals of all."""
    worst = max(verdicts, key=lambda verdict: STATES.index(verdict.state)).to_attributes()
    for key in "turns", "tokens.input", "tokens.output", "tokens.wasted":
        worst[PREFIX + key] = sum(verdict.to_attributes()[PREFIX + key] for verdict in verdicts)
    return {key.removeprefix(PREFIX): value for key, value in worst.items()}
