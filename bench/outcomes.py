"""Scores the outcome classifier on labelled calls, and times it: `python bench/outcomes.py DATA`.

Calls whose trace id ends in 0 to 4 are held out, and reported apart. Do not read them when you write a rule.
"""

import csv
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness import data_folder
from steadyspan import Settings
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import FAILED, OUTCOMES, TOOL, Step
from steadyspan.inputs.files import Inputs
from steadyspan.inputs.raw import RawSpan

Label = dict[str, str]


def labelled_spans(folder: Path) -> Iterator[tuple[Label, RawSpan]]:
    with (folder / "labels/calls.csv").open() as file:
        labels = {(row["trace_id"], int(row["span_id"], 16)): row for row in csv.DictReader(file)}
    with Inputs(sorted([*folder.glob("runs/*.zst"), *folder.glob("recent/*.zst")])) as inputs:
        for span in inputs.spans():
            if label := labels.get((span.trace_id.hex(), span.span_id)):
                yield label, span


def scores(part: str, calls: list[tuple[Label, Step]]) -> str:
    failures = sum(label["outcome"] == "failed" for label, _ in calls)
    flagged = sum(step.outcome == FAILED for _, step in calls)
    found = [
        step.cause == label["cause"]
        for label, step in calls
        if label["outcome"] == OUTCOMES[step.outcome] == "failed"
    ]
    shares = len(found) / flagged, len(found) / failures, sum(found) / len(found)
    return f"| {part} | {len(calls)} | {failures} | " + " | ".join(f"{share:.1%}" for share in shares) + " |"


class Idle:
    """A classifier that does nothing, to time the reader without one."""

    def tool_call(self, *_: object) -> None:
        pass


def microseconds(reader: Reader, span: RawSpan) -> float:
    def once() -> int:
        started = time.perf_counter_ns()
        reader.read(span)
        return time.perf_counter_ns() - started

    return min(once() for _ in range(30)) / 1000


def main() -> None:
    reader, bare = Reader(Settings()), Reader(Settings())
    bare.classifier = Idle()  # type: ignore[assignment]
    parts, costs = defaultdict(list), defaultdict(list)
    for label, span in labelled_spans(data_folder()):
        step = reader.read(span)
        assert step and step.kind == TOOL
        parts["Held out" if label["trace_id"][-1] in "01234" else "Used to write the rules"].append(
            (label, step)
        )
        without = microseconds(bare, span)
        costs[OUTCOMES[step.outcome]].append((microseconds(reader, span) - without, without))
    print("| Part | Calls | Failures | Precision | Recall | Right cause |\n|---|--:|--:|--:|--:|--:|")
    for part, calls in sorted(parts.items()):
        print(scores(part, calls))
    print("\n| Outcome | Median µs to classify | To read the rest of the span |\n|---|--:|--:|")
    for outcome, pairs in sorted(costs.items()):
        added, rest = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {outcome} | {added:.1f} | {rest:.1f} |")


if __name__ == "__main__":
    main()
