"""The `steadyspan` command. Each subcommand is a module of this package that exposes `command`."""

import errno
import importlib
import io
import sys
from contextlib import suppress
from typing import Any

import click

from steadyspan.analysis.terminal import printable
from steadyspan.cli.options import MAKE_ROOM
from steadyspan.inputs.files import InputError
from steadyspan.kernels import VECTOR_PATH
from steadyspan.settings import SettingsError

_COMMANDS = (
    "demo",
    "report",
    "explain",
    "judge",
    "enrich",
    "serve",
    "doctor",
    "compare",
    "eval",
    "calibrate",
    "inject",
    "simulate",
)


class _Commands(click.Group):
    """Loads a subcommand only when it is asked for, and turns bad input into a plain message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="replace")  # A terminal may lack the characters of a sparkline.
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly.
        except (InputError, SettingsError, OSError) as error:
            message = str(error)
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                message = f"cannot write the output or temporary data: {error.strerror}. {MAKE_ROOM}"
                _drop_unwritable_output()
            raise click.ClickException(printable(message)) from None


def _drop_unwritable_output() -> None:
    """Or else Python would try again at exit, and print an error of its own."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            sys.stdout.close()


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(
    package_name="steadyspan",
    message=f"steadyspan %(version)s (vector path: {VECTOR_PATH})",
    help="Show the version and the kernels' vector path.",
)
def main() -> None:
    """Say when an LLM agent is stuck, and why, from its OpenTelemetry spans.

    Files of traces may be in any format that steadyspan reads, and inside gzip or zstd. Folders are searched
    to any depth, except for hidden files and links to folders. A run's spans may be in any order, in any of
    the files, and repeated. A record that cannot be read is named on standard error, the rest is processed,
    and the exit status is 1.

    An output replaces an existing file only once it is complete. No command writes over a file that it reads,
    except that enrich may replace its traces and calibrate its settings.
    """
