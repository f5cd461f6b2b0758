"""Measures the judge's requests on the labelled failures, and scores a model's responses to them.

    bench/judge.py DATA [RESPONSES.jsonl...]

Several files are read together, as for a first and a second pass. Counting tokens needs `bpe-openai`.

Only the labels of runs whose trace id ends in 0 to 7 were in view while the method was designed. That a step
is shown does not say that the model sees the mistake itself, or the result that reveals it.
"""

import re
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from harness import data_folder
from steadyspan.analysis import load
from steadyspan.analysis.evaluation.blame import BlameScores
from steadyspan.analysis.findings import Findings
from steadyspan.analysis.findings_text import summary
from steadyspan.analysis.judge.batch import read_responses
from steadyspan.analysis.judge.cases import Case
from steadyspan.analysis.judge.job import LONG_RUN_STEPS, Job, choose
from steadyspan.analysis.judge.prompt import Prompt
from steadyspan.analysis.judge.texts import Text, with_texts
from steadyspan.analysis.labels import Label, read_labels
from steadyspan.inputs.files import Inputs
from steadyspan.settings import Settings

SETTINGS = Settings()
ENOUGH_WORDS = 25
FRAMING_TOKENS = 12  # Around two messages; OpenAI's own count is 11.


def groups(case: Case, label: Label) -> Iterator[str]:
    yield "All"
    yield "Ids that end in 0-7 (design)" if case.trace_id % 16 < 8 else "Ids that end in 8-f (set aside)"
    yield f"{'Over' if len(case.steps) > LONG_RUN_STEPS else 'Up to'} {LONG_RUN_STEPS} steps"
    yield f"Set {label.set}"


def words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]{3,}", text.replace("\\n", " ").lower()))


def telling_words(texts: Sequence[Sequence[Text]], number: int) -> set[str]:
    """Those of a step's reply and calls that no earlier reply, call or user message has. If none, all."""
    own = words(" ".join(text.text for text in texts[number - 1] if text.kind in ("reply", "call")))
    earlier = (
        text.text for step in texts[: number - 1] for text in step if text.kind in ("reply", "call", "user")
    )
    return own - words(" ".join(earlier)) or own


def is_shown(telling: set[str], entry: str | None) -> bool:
    """The step has an entry of its own, with half of its telling words or with 25 of them."""
    return entry is not None and len(telling & words(entry)) >= min(len(telling) / 2, ENOUGH_WORDS)


def is_fully_shown(telling: set[str], entry: str | None) -> bool:
    return entry is not None and telling <= words(entry)


def entry_of(question: str, number: int) -> str | None:
    """A step's reply and calls in a request. A step that is folded or left out has none."""
    found = re.search(rf"^#{number}(?: [^=\n].*)?\n((?:[^#<].*\n)+)", question, re.MULTILINE)
    return found and " ".join(re.findall(r"^(?:reply|call [^:]*):(.*)", found[1], re.MULTILINE))


def evenly_cut(texts: Sequence[Sequence[Text]], number: int, characters: int) -> str:
    """The baseline: each text of the run is cut to one length, so that together they have `characters`."""
    lengths = sorted(len(text.text) for step in texts for text in step)
    for done, length in enumerate(lengths):
        if (each := characters // (len(lengths) - done)) < length:
            break
        characters -= length
    return " ".join(text.text[:each] for text in texts[number - 1] if text.kind in ("reply", "call"))


def measure_requests(inputs: Inputs, labels: dict[int, Label]) -> None:
    from bpe_openai import get_encoding

    encodings = [get_encoding(name) for name in ("o200k_base", "cl100k_base")]
    rows, seconds = defaultdict(list), 0.0
    for case, texts in with_texts(inputs, SETTINGS, choose(inputs, SETTINGS, labels)):
        started, label = time.process_time(), labels[case.trace_id]
        request = Prompt("model").request(case, texts)
        seconds += time.process_time() - started
        instructions, question = (message["content"] for message in request.body["messages"])
        counts = [len(e.encode(instructions)) + len(e.encode(question)) + FRAMING_TOKENS for e in encodings]
        number = next(
            number
            for number, step in enumerate(case.steps, 1)
            if any(f"{span_id:016x}" in label.columns["span_ids"] for span_id in step.span_ids)
        )
        telling, entry = telling_words(texts, number), entry_of(question, number)
        entries = entry, evenly_cut(texts, number, len(question))
        shown = [measure(telling, one) for measure in (is_shown, is_fully_shown) for one in entries]
        for group in groups(case, label):
            rows[group].append((request.tokens, *counts, *shown))
    print("Tokens in a request: the mean, and the most.\n")
    print("| Runs | | Estimate | o200k | cl100k | Shown | By an even cut | Fully | By an even cut |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for group in sorted(rows):
        columns = list(zip(*rows[group], strict=True))
        cells = [f"{fmean(c):,.0f}, {max(c):,}" for c in columns[:3]] + [
            f"{fmean(c):.1%}" for c in columns[3:]
        ]
        print(f"| {group} | {len(rows[group])} | {' | '.join(cells)} |")
    ratios = [count / row[0] for row in rows["All"] for count in row[1:3]]
    print(f"\nA count is {min(ratios):.2f} to {max(ratios):.2f} of the estimate.")
    print(f"A request takes {seconds / len(rows['All']) * 1000:.0f} ms of CPU time to make.")


def score_responses(inputs: Inputs, labels: dict[int, Label], files: Sequence[Path]) -> None:
    findings = Job(inputs, SETTINGS, choose(inputs, SETTINGS, labels), read_responses(files)).output(
        None, False
    )
    scores = defaultdict(lambda: BlameScores(labels, findings=Findings(findings.runs)))
    for run, steps in load.runs(inputs, SETTINGS):
        for group in groups(Case.of(run, steps), labels[run.trace_id]):
            scores[group].add(run, steps)
    print(summary(findings), "\n")
    print("| Runs | | Who | Exact step | Top three | The same, by the rules |\n|---|--:|--:|--:|--:|--:|")
    for group in sorted(scores):
        model, rules = (scores[group].to_dict()[name]["all"] for name in ("judge", "steadyspan"))
        ours, theirs = (
            [f"{side[key]:.1%}" for key in ("who", "step", "top_three")] for side in (model, rules)
        )
        print(f"| {group} | {model['runs']} | {' | '.join(ours)} | {', '.join(theirs)} |")


if __name__ == "__main__":
    known = read_labels(data_folder() / "blame/labels.csv")
    with Inputs(sorted(data_folder().glob("blame/*.zst"))) as blamed:
        if responses := [Path(name) for name in sys.argv[2:]]:
            score_responses(blamed, known, responses)
        else:
            measure_requests(blamed, known)
