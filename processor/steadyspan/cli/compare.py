from pathlib import Path

import click

from steadyspan.analysis.labels import read_labels
from steadyspan.cli import options
from steadyspan.output import replacing_text
from steadyspan.settings import Settings


@click.command()
@click.argument("a", type=options.INPUT)
@click.argument("b", type=options.INPUT)
@click.option(
    "--labels",
    type=options.EXISTING_FILE,
    multiple=True,
    help="CSV with the columns trace_id and outcome, and optionally task_id. One for both, or one each.",
)
@click.option("--task-attribute", help="Span or resource attribute that names a run's task.")
@click.option(
    "--error-rate",
    type=click.FloatRange(0.005, 0.5),
    default=0.05,
    show_default=True,
    help="Chance of finding any difference where there is none.",
)
@click.option(
    "--fail-on-regression",
    is_flag=True,
    help="Exit with status 1 if B is worse on any measure, or 3 if it takes more tasks to tell.",
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    default=0.0,
    help="Let a regression pass if it is under this share of A's value, such as 0.05.",
)
@click.option("--content", is_flag=True, help="Show errors' messages, with their varying parts masked.")
@options.text_or_json
@options.output
@options.settings
def command(
    a: Path,
    b: Path,
    labels: tuple[Path, ...],
    task_attribute: str | None,
    error_rate: float,
    fail_on_regression: bool,
    tolerance: float,
    content: bool,
    form: str,
    output: Path,
    settings: Settings,
) -> None:
    """Say whether a change helped.

    A holds the runs from before the change and B those from after it. Each is a file or a folder. It compares
    the success rate, the share of unstable runs and of each pattern, and tokens and wasted tokens a run.

    A measure is `better` or `worse` if the difference is real, and `may be worse` if B is worse by too much
    to dismiss but it takes more tasks to rule out chance. Otherwise it is `within noise` if reruns of one
    system differ as much, `too few tasks` if no change at all could be found, or else `no clear change`.

    A task's trials are averaged, and every task weighs the same. If at least half of the runs are of tasks
    that both sides ran, the comparison is paired on those tasks.

    The 50 commonest problems are tested too, and are `new`, `gone`, `better` or `worse`. They do not affect
    the exit status, and JSON has all 50, with `runs_a` and `runs_b`. The same input always gives the same
    answer.
    """
    from steadyspan.analysis.report.compare import compare, read_side
    from steadyspan.analysis.report.comparison_text import write_comparison

    if len(labels) > 2:
        raise click.UsageError("Give --labels once for both sides, or twice: for A, then for B.")
    options.prepare_to_write(output, settings)
    sides = []
    for path, labelled in (a, labels[:1]), (b, labels[-1:]):
        with options.reading([path]) as inputs:
            known = read_labels(*labelled) if labelled else {}
            sides.append(read_side(inputs, settings, known, task_attribute, content=content))
    (trials_a, problems_a), (trials_b, problems_b) = sides
    comparison = compare(trials_a, trials_b, error_rate, problems_a + problems_b)
    with replacing_text(output) as out:
        write_comparison(comparison, form, out)
    if not fail_on_regression:
        return
    if worse := comparison.regressions(tolerance):
        raise click.ClickException(f"B is worse than A: {', '.join(worse)}")
    for warning in comparison.warnings:
        click.echo(warning, err=True)
    too_few = any(measure.finding == "too few tasks" for measure in comparison.measures)
    if too_few or comparison.regressions(tolerance, "may be worse"):
        raise SystemExit(3)
