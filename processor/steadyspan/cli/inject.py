from pathlib import Path

import click

from steadyspan.analysis.labels import read_labels
from steadyspan.cli import options
from steadyspan.settings import Settings


@click.command()
@options.files
@click.option(
    "-o", "--output", type=options.NEW_FILE, required=True, help="Where to write the cases, as OTLP/JSON."
)
@click.option(
    "--output-labels",
    type=options.NEW_FILE,
    help="Where to write their labels.  [default: beside them, as .labels.csv]",
)
@options.labels
@click.option(
    "--fault", "faults", metavar="TYPE[=WEIGHT]", multiple=True, help="An error type to plant. Repeatable."
)
@click.option(
    "--faults-like", type=options.INPUT, help="Plant error types as often as these failed runs have them."
)
@click.option("--agent", metavar="MODULE:FUNCTION", help="Your agent, to continue and grade each run.")
@click.option(
    "--per-run", type=click.IntRange(1, 1000), default=1, show_default=True, help="Cases to try for each run."
)
@click.option("--seed", type=int, default=0, show_default=True)
@options.settings
def command(
    files: tuple[Path, ...],
    output: Path,
    output_labels: Path | None,
    labels: Path | None,
    faults: tuple[str, ...],
    faults_like: Path | None,
    agent: str | None,
    per_run: int,
    seed: int,
    settings: Settings,
) -> None:
    """Plant faults in successful runs, to test attribution.

    Each case replays a run up to one turn and plants one fault there. With --agent, your agent takes it from
    there, and the case is kept only if it fails with the fault and succeeds without. Otherwise the fault is
    carried through the recorded turns, and the case is marked as unverified. Cases hold the runs' text.

    The runs must have content. Nothing in a case's spans marks the fault. Its labels have `agent`, `span_ids`
    and `error_type` for `steadyspan eval`, and also `verified` and `source`. A type that does not fit one run
    waits for a later one. The function that --agent names takes a `steadyspan.analysis.inject.Session`.
    """
    from steadyspan.analysis.inject import cases
    from steadyspan.analysis.inject.live import load_agent
    from steadyspan.analysis.inject.transcript import successes

    if faults and faults_like:
        raise click.UsageError("Give either --fault or --faults-like.")
    output_labels = cases.labels_path(output, output_labels)
    options.prepare_to_write(output, settings)
    options.prepare_to_write(output_labels, settings)
    weights = cases.distribution(faults)
    if faults_like:
        with options.reading([faults_like]) as failures:
            weights = cases.observed_distribution(failures, settings)
    injector = cases.Injector(weights, seed, load_agent(agent) if agent else None)
    with options.reading(files) as inputs:
        runs = successes(inputs, settings, read_labels(labels) if labels else None)
        injector.write(injector.cases(runs, per_run), output, output_labels)
    click.echo(f"{injector.summary()}\nLabels: {output_labels}", err=True)
