import sys

import click

from steadyspan.cli import options
from steadyspan.settings import Settings


@click.command()
@click.argument("counts", metavar="TOKENS...", nargs=-1)
@options.text_or_json
@options.settings
def command(counts: tuple[str, ...], form: str, settings: Settings) -> None:
    """Judge a run from its token counts alone.

    Give each turn's input tokens, or INPUT:OUTPUT, as arguments or on standard input.

    Example: steadyspan simulate 1000 2000 4000 8000 16000 32000 64000 128000
    """
    from steadyspan.analysis.report.simulate import simulate

    piped = counts in ((), ("-",)) and not sys.stdin.isatty()
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if piped else " ".join(counts)
    simulate(text, settings, form, sys.stdout)
