"""How often `policy_drift` finds the second half of one run grafted onto the first half of another.

The graft goes on as the last agent, without its user messages, as those rightly move the anchor.
Only the graft's first six turns count. A turn that shows a pattern of higher precedence counts as a miss.
"""

import itertools
import random
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from harness import data_folder
from steadyspan import Settings
from steadyspan.analysis.evaluation.labelled import Labelled
from steadyspan.analysis.labels import read_labels
from steadyspan.dialects.step import MODEL, Record
from steadyspan.inputs.files import Inputs
from steadyspan.runs.replay import JudgedStep, Replay, replay

DOMAINS = {"swebench": "software engineering", "terminal": "terminal", "tau": "customer service"}
WITHIN_TURNS = 6
PAIRS = 300
SETTINGS = Settings()


class Halves(NamedTuple):
    task: str | None
    ancestors: list[Record]  # The spans that are not steps.
    first: list[Record]
    second: list[Record]  # As far as its sixth turn.
    adrift: bool  # Whether the first half ends in drift already, which would be found for nothing.


def steps_of(judged: Replay) -> list[JudgedStep]:
    return [step for _, steps in judged.runs for step in steps]


def drifts(steps) -> bool:
    return any(step.attributes.get("steadyspan.pattern") == "policy_drift" for step in steps)


def halve(task, records, steps) -> Halves | None:
    """None if the second half has under six turns."""
    ordered = [step.record for step in steps]
    turns = [index for index, record in enumerate(ordered) if record.step.kind == MODEL]
    if len(turns) < 2 * WITHIN_TURNS:
        return None
    cut, end = (*turns, None)[len(turns) // 2 :: WITHIN_TURNS][:2]
    judged = {record.span_id for record in ordered}
    ancestors = [record for record in records if record.span_id not in judged]
    return Halves(task, ancestors, ordered[:cut], ordered[cut:end], drifts(steps[cut - 1 : cut]))


def is_found(host: Halves, graft: Halves) -> bool:
    """Times and context sizes run on across the joint, so that only the text gives it away."""
    last = next(record for record in reversed(host.first) if record.step.kind == MODEL)
    later = host.first[-1].end_ns - graft.second[0].start_ns
    larger = last.step.input_tokens + last.step.output_tokens - graft.second[0].step.input_tokens
    grafted = []
    for record in graft.second:
        context = max(record.step.input_tokens + larger, 0) if record.step.input_tokens else 0
        step = replace(
            record.step, user_input=None, agent=last.step.agent, input_tokens=context, cache_read_tokens=0
        )
        times = {"start_ns": record.start_ns + later, "end_ns": record.end_ns + later}
        grafted.append(replace(record, parent_id=last.parent_id, step=step, **times))
    ancestors = [replace(span, end_ns=max(span.end_ns, grafted[-1].end_ns + 1)) for span in host.ancestors]
    steps = steps_of(next(replay(SETTINGS, [(1, ancestors + host.first + grafted)])))
    assert [step.record for step in steps[len(host.first) :]] == grafted
    return drifts(steps[len(host.first) :])


def main(data: Path) -> None:
    runs, untouched = defaultdict(list), defaultdict(list)
    labels = read_labels(data / "runs" / "labels.csv")
    with Inputs([data / "runs"]) as inputs, closing(Labelled(inputs, SETTINGS, labels)) as traces:
        for label, judged in traces.each(SETTINGS):
            domain = next(name for prefix, name in DOMAINS.items() if label.set.startswith(prefix))
            [(_, records)], steps = judged.traces, steps_of(judged)
            if not label.failed:
                untouched[domain].append(drifts(steps))
            if halves := halve(label.task_id, records, steps):
                runs[domain].append(halves)

    def row(first: str, second: str, found: list[bool]) -> None:
        print(f"| {first} | {second} | {len(found):,} | {sum(found) / len(found):.1%} |", flush=True)

    print("| First half | Second half | Runs | With `policy_drift` |\n|---|---|--:|--:|")
    chance, pooled = random.Random(0), defaultdict(list)
    for first, second in itertools.product(DOMAINS.values(), repeat=2):
        hosts = [run for run in runs[first] if not run.adrift]
        drawn = ((chance.choice(hosts), chance.choice(runs[second])) for _ in itertools.count())
        pairs = itertools.islice((pair for pair in drawn if pair[0].task != pair[1].task), PAIRS)
        row(first, second, found := [is_found(*pair) for pair in pairs])
        pooled[first == second] += found
    row("any", "**another domain**", pooled[False])
    row("any", "**the same domain, another task**", pooled[True])
    for domain in DOMAINS.values():
        row(domain, "its own, solved", untouched[domain])
    row("any", "**its own, solved**", list(itertools.chain(*untouched.values())))


if __name__ == "__main__":
    main(data_folder())
