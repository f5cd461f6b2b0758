"""The report as Markdown, for a pull request or a job's summary."""

import re
from collections.abc import Iterator
from typing import TextIO

from steadyspan.analysis.figures import share, short
from steadyspan.analysis.problems import words
from steadyspan.analysis.report.summary import TOP, Summary
from steadyspan.analysis.terminal import printable

_PLAIN_WORD = re.compile(r"\(?[^\W_]+(?:['-][a-z]+|,\d+)*")


def write_markdown(summary: Summary, out: TextIO) -> None:
    out.write("\n\n".join(_blocks(summary)) + "\n")


def _blocks(summary: Summary) -> Iterator[str]:
    total = summary.total
    yield f"## steadyspan: {summary.headline()}"
    if total.runs:
        yield _ours(". ".join([summary.spending(), *summary.waste()]) + ".")
        yield "### Fix first"
        for rank, problem in enumerate(summary.to_fix[:TOP], 1):
            error = words.error(problem)
            yield "\n   - ".join(
                [
                    f"{rank}. **{_text(problem.title)}**" + (f" {_code(error)}" if error else ""),
                    _ours(
                        f"{words.weight(problem, total.runs, total.tokens)}. {words.course(problem)}".strip()
                    ),
                    f"Fix: {_text(problem.suggestion)}",
                    f"Example: trace `{problem.example_trace_id}`, {words.place(problem)}",
                ]
            )
        yield from summary.problem_notes()
        rows = (
            f"| `{name}` | {group.runs:,} | {share(group.runs, total.runs)} | {group.unstable_runs:,} "
            f"| {short(group.unstable_wasted_tokens)} |"
            for name, group in summary.patterns.items()
        )
        header = "| Pattern | Runs | of runs | Unstable | Wasted tokens |\n|---|--:|--:|--:|--:|"
        yield "\n".join([header, *rows])
    if summary.findings:
        yield f"### {summary.findings.headline()}"
    for title, groups in summary.findings.tables():
        yield f"{title}: " + ", ".join(f"{_code(name)} ({runs:,})" for name, runs, _ in groups)
    yield from summary.caveats()


def _ours(text: str) -> str:
    """Two dollar signs would make a formula."""
    return text.replace("$", r"\$")


def _text(text: str) -> str:
    """For text with names from spans. Any unusual word becomes code, as escapes do not stop an @mention."""

    def safe(word: str) -> str:
        core = word.rstrip(".,;:)")
        return word if _PLAIN_WORD.fullmatch(core) or not core else _code(core) + word[len(core) :]

    return " ".join(map(safe, printable(text).split()))


def _code(text: str) -> str:
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    space = " " * ("`" in text)
    return f"{fence}{space}{text}{space}{fence}"
