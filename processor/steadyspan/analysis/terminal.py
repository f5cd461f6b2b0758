"""Writes to a terminal, where names that come from spans must stay text."""

import os
import re
import shlex
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress
    from rich.table import Table

STATE_STYLES = {"stable": "green", "warning": "yellow", "unstable": "bold red"}

# Control characters, and those that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_QUIET_SECONDS = 0.5
_PIPED_WIDTH = 120


def printable(text: str) -> str:
    """One line of `text`, with whatever a terminal would act on written as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def for_shell(*words: str | Path) -> str:
    """Arguments as printable text that a shell reads back unchanged."""
    return " ".join(map(_quoted, words))


def _quoted(word: str | Path) -> str:
    text = str(word)
    if isinstance(word, Path) and text.startswith("-") and text != "-":
        text = f"./{text}"  # Or it would be taken for an option.
    if not _UNPRINTABLE.search(text):
        return shlex.quote(text)
    escaped = re.sub(rb"[^\w./-]", lambda byte: rb"\x%02x" % ord(byte[0]), os.fsencode(text))
    return f"$'{escaped.decode()}'"


def console(file: TextIO | None = None) -> "Console":
    """A console that reads no markup in what it prints. Pass names through `printable` too."""
    from rich.console import Console

    width = None if (file or sys.stdout).isatty() else _PIPED_WIDTH
    return Console(file=file, width=width, markup=False, emoji=False, highlight=False)


class ProgressBar:
    """Appears on standard error, if that is a terminal, once work has gone on for a moment."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _QUIET_SECONDS if sys.stderr.isatty() else float("inf")
        self._progress: Progress | None = None

    def update(self, stage: str, share: float) -> None:
        if share >= 1:
            self.close()
        elif (now := time.monotonic()) >= self._due:
            self._due = now + 0.1
            if self._progress is None:
                from rich.progress import Progress

                self._progress = Progress(
                    console=console(sys.stderr), transient=True, auto_refresh=False, redirect_stdout=False
                )
                self._progress.add_task(stage, total=1)
                self._progress.start()
            self._progress.update(
                self._progress.task_ids[0], description=stage, completed=share, refresh=True
            )

    def close(self) -> None:
        """Take the bar away, until the next update."""
        if self._progress:
            self._progress.stop()
            self._progress = None


def table(*headers: str) -> "Table":
    """A plain table. A header that ends in `>` makes its column align to the right."""
    from rich import box
    from rich.table import Table

    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        made.add_column(header.rstrip(">"), justify="right" if header[-1] == ">" else "left", overflow="fold")
    return made
