"""Arguments, options and error handling that the commands share."""

import atexit
import functools
import gc
import os
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from steadyspan.analysis.terminal import ProgressBar, printable
from steadyspan.inputs.files import STDIN, InputError, Inputs
from steadyspan.inputs.folders import has_file
from steadyspan.inputs.workers import usable_cores
from steadyspan.output import unwind_when_stopped
from steadyspan.settings import Settings

_PROBLEMS_SHOWN = 100
_SETTINGS = ("token_budget", "turn_budget", "polling_tools", "failure_attribute")
_FOR_EXPLAIN = ("config", *_SETTINGS, "labels", "findings")

MAKE_ROOM = "Free some space, or set TMPDIR to a folder on a disk that has more."
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
INPUT = click.Path(exists=True, allow_dash=True, path_type=Path)

files = click.argument("files", metavar="FILE...", nargs=-1, type=INPUT)
output = click.option(
    "-o", "--output", type=NEW_FILE, default="-", help="Write to this file instead of standard output."
)
text_or_json = click.option(
    "--format", "form", type=click.Choice(["text", "json"], case_sensitive=False), default="text"
)
labels = click.option(
    "--labels",
    type=EXISTING_FILE,
    help="CSV with the columns trace_id and outcome, and optionally task_id and set.",
)
findings = click.option("--findings", type=EXISTING_FILE, help="What `steadyspan judge` wrote, as JSON.")


def settings(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the settings' flags, and hands the command one `settings` object in their place."""

    @click.option("--config", type=EXISTING_FILE, help="TOML file of settings.")
    @click.option("--token-budget", type=int, help="Tokens that one run may spend.")
    @click.option("--turn-budget", type=int, help="Turns that one run may take.")
    @click.option("--polling-tool", "polling_tools", multiple=True, help="A tool that waits. Repeatable.")
    @click.option("--failure-attribute", help="Root span attribute that is true when a run failed.")
    @functools.wraps(command)
    def with_settings(config: Path | None, **arguments: Any) -> None:
        flags = {name: arguments.pop(name) for name in _SETTINGS}
        flags["polling_tools"] = flags["polling_tools"] or None
        command(settings=Settings.load(config, **flags), **arguments)

    return with_settings


def for_explain() -> list[str | Path]:
    """This command's options that `explain` needs too, to come to the same verdicts."""
    context, words = click.get_current_context(), list[str | Path]()
    for option in context.command.params:
        if option.name in _FOR_EXPLAIN and (given := context.params[option.name]) is not None:
            for value in given if isinstance(given, tuple) else [given]:
                words += option.opts[0], value if isinstance(value, Path) else str(value)
    return words


def prepare_to_write(output: Path, settings: Settings, may_replace: str | None = None) -> None:
    """Refuse an output that the command also reads, unless through the parameter named `may_replace`."""
    unwind_when_stopped()
    if not output.is_file():
        return
    context = click.get_current_context()
    read: list[str | Path] = list(settings.dialects)
    defaults = {"files": STDIN, "config": os.environ.get("STEADYSPAN_CONFIG")}
    for parameter in context.command.params:
        if parameter.type in (INPUT, EXISTING_FILE) and (name := str(parameter.name)) != may_replace:
            given = context.params[name] or defaults.get(name) or ()
            read += given if isinstance(given, tuple) else [given]
    near = [path for path in map(Path, read) if not path.is_dir() or has_file(path, output)]
    if Inputs(near, cores=usable_cores()).replaced_by(output):
        raise InputError(
            f"{output} is already an input, and the output would replace it: choose another name"
        )


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Reading and judging leave hardly any cycles, and at exit there is no need to look for them."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@contextmanager
def reading(paths: Sequence[Path]) -> Iterator[Inputs]:
    """The inputs, with a progress bar. Bad lines are printed at once, and fail the command at its end."""
    if not paths and sys.stdin.isatty():
        raise click.UsageError("Name a file or folder of traces, or pipe one in.")
    unwind_when_stopped()
    problems = 0

    def on_problem(problem: str) -> None:
        nonlocal problems
        problems += 1
        if problems <= _PROBLEMS_SHOWN:
            bar.close()
            click.echo(printable(problem), err=True)

    def fail() -> None:
        if problems and sys.exc_info()[0] is None:
            hidden = f" (the first {_PROBLEMS_SHOWN} are listed)" if problems > _PROBLEMS_SHOWN else ""
            raise click.ClickException(f"{problems:,} unreadable part(s) of the input{hidden}.")

    bar = ProgressBar()
    # Failing waits for the command's end, so that what could be read is still written out.
    click.get_current_context().call_on_close(fail)
    try:
        with _seldom_collecting(), Inputs(paths or [STDIN], on_problem, bar.update, usable_cores()) as inputs:
            inputs.refuse_if_unreadable()
            yield inputs
    except sqlite3.OperationalError as error:
        raise click.ClickException(f"cannot write temporary data: {error}. {MAKE_ROOM}") from None
    finally:
        bar.close()
