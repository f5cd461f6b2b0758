from contextlib import closing
from pathlib import Path

import click

from steadyspan.cli import options
from steadyspan.cli.eval import outcomes, require_one
from steadyspan.output import replacing_text
from steadyspan.settings import Settings
from steadyspan.verdict import State


def rate(text: str) -> float:
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not 1e-6 <= value <= 0.25:
        raise ValueError(f"{text} is not a rate from 0.0001% to 25%. Write one in a hundred as 1% or 0.01.")
    return value


@click.command()
@options.files
@outcomes
@click.option(
    "--false-alarms", type=rate, default="1%", show_default=True, help="Solved runs that may be unstable."
)
@click.option(
    "--false-warnings", type=rate, default="5%", show_default=True, help="Solved runs that may get a warning."
)
@click.option("--no-caps", is_flag=True, help="Fit only the thresholds, and no budget of turns or tokens.")
@options.output
@options.settings
def command(
    files: tuple[Path, ...],
    labels: Path | None,
    label_attribute: str | None,
    false_alarms: float,
    false_warnings: float,
    no_caps: bool,
    output: Path,
    settings: Settings,
) -> None:
    """Fit the thresholds, and any caps that help, to your own runs, and write a settings file.

    Use the file with --config or STEADYSPAN_CONFIG. It keeps every other setting that is not at its default.

    Only solved runs set the thresholds. A target of 5% takes 59 of them, 1% takes 299, and 0.1% takes 2,995.
    With fewer, a threshold may rise but not fall. A turn_budget or token_budget is added if it catches more
    failed runs within the same false alarms. The fit holds for the runs as a whole, so calibrate unlike
    agents apart.
    """
    from steadyspan.analysis.evaluation.calibrate import calibrate
    from steadyspan.analysis.evaluation.labelled import Labelled, find_labels

    require_one(labels, label_attribute, settings)
    options.prepare_to_write(output, settings, may_replace="config")
    with options.reading(files) as inputs:
        known = find_labels(inputs, settings, labels, label_attribute)
        with closing(Labelled(inputs, settings, known)) as traces:
            # An unstable run has had a warning too, so that rate cannot be the lower one.
            rates: dict[State, float] = {
                "unstable": false_alarms,
                "warning": max(false_warnings, false_alarms),
            }
            fit = calibrate(traces, settings, rates, caps=not no_caps)
    with replacing_text(output) as out:
        out.write(fit.to_toml())
    for line in fit.doubts if output == Path("-") else fit.measured + fit.doubts:
        click.echo(line, err=True)
