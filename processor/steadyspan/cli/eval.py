from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from steadyspan.cli import options
from steadyspan.output import replacing_text
from steadyspan.settings import Settings


def outcomes(command: Callable[..., Any]) -> Callable[..., Any]:
    """The two places that labels can come from, as `labels` and `label_attribute`."""
    text = "Instead of --labels: the root span's attribute that says success or failure, or true if solved."
    return options.labels(click.option("--label-attribute", help=text)(command))


def require_one(labels: Path | None, label_attribute: str | None, settings: Settings) -> None:
    if (labels and label_attribute) or not (labels or label_attribute or settings.failure_attribute):
        raise click.UsageError(
            "Say how the runs turned out, with one of --labels, --label-attribute and --failure-attribute."
        )


@click.command()
@options.files
@outcomes
@click.option(
    "--no-content", is_flag=True, help="Judge the runs without their messages, arguments and results."
)
@click.option(
    "--predictions",
    type=options.EXISTING_FILE,
    help="CSV of another attributor's answers: trace_id, agent, span_id, error_type.",
)
@options.findings
@options.text_or_json
@options.output
@options.settings
def command(
    files: tuple[Path, ...],
    labels: Path | None,
    label_attribute: str | None,
    no_content: bool,
    predictions: Path | None,
    findings: Path | None,
    form: str,
    output: Path,
    settings: Settings,
) -> None:
    """Score the verdicts on runs that you have labelled.

    With outcomes, it shows false alarms, failures caught and tokens saved, beside a turn cap and a token cap.
    With a column `label` that says stuck or working, it shows precision and recall.

    A false alarm is a solved run in which any step raised the alarm. "Saved" is the share of all failed runs'
    tokens that were spent after the first alarm. Each cap is fitted to these very runs, to flag no more
    solved ones than steadyspan does. Intervals are 95%, and resample whole tasks. The runs are also judged
    with fewer kernels, to show what each adds.

    Labels may have more columns. With `label`, the columns `kind` (a pattern, or `failing`, `repeating` or
    `talking`) and `tool` score whether the trouble was named right. For failed runs, `agent`, `span_ids`
    (split by spaces, of which any is a hit) and `error_type` score the suspects. In --predictions, several
    rows for one trace are its guesses, best first.

    In JSON, `all` and each of `sets` has `levels.unstable` and `levels.warning`, each with a `score`, a
    `turn_cap` and a `token_cap`. A share is `{value, low, high, part, whole}`. `stuck` has `precision`,
    `recall`, `named`, `false_alarms` and `missed`.
    """
    from steadyspan.analysis.evaluation.blame import BlameScores, wanted
    from steadyspan.analysis.evaluation.evaluate import evaluate
    from steadyspan.analysis.evaluation.labelled import Labelled, find_labels
    from steadyspan.analysis.evaluation.stuck import evaluate_stuck
    from steadyspan.analysis.evaluation.text import write_evaluation
    from steadyspan.analysis.findings import Findings
    from steadyspan.analysis.labels import read_both_kinds

    require_one(labels, label_attribute, settings)
    options.prepare_to_write(output, settings)
    known, stuck_labels = read_both_kinds(labels) if labels else ({}, {})
    with options.reading(files) as inputs:
        if not labels:
            known = find_labels(inputs, settings, None, label_attribute)
        if (predictions or findings) and not wanted(known):
            option = "--predictions" if predictions else "--findings"
            raise click.UsageError(f"{option} needs labels with `agent`, `span_ids` or `error_type`.")
        judged = Findings.read(findings)
        blame = BlameScores(known, predictions, judged) if wanted(known) else None
        with closing(Labelled(inputs, settings, known, content=not no_content)) as traces:
            evaluation = evaluate(traces, settings, blame) if known else None
            traces.labels = stuck_labels
            stuck = evaluate_stuck(traces, settings) if stuck_labels else None
        judged.check_applied(inputs)
    with replacing_text(output) as out:
        write_evaluation(evaluation, stuck, blame, form, out)
