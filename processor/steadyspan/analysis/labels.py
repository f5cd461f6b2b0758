"""Reads the CSV file that says how each run turned out."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import eq
from pathlib import Path
from typing import NamedTuple, TypeAlias

from steadyspan.inputs.files import InputError

_Row: TypeAlias = tuple[int, int, dict[str, str]]  # Its line, its trace id and its cells.

_SUCCESS = ("success", "succeeded", "solved", "resolved", "pass", "passed", "true", "yes", "1")
_FAILURE = ("failure", "failed", "unsolved", "unresolved", "fail", "false", "no", "0")
_STUCK = {"stuck": True, "working": False}
_NO_VALUE = ("na", "n/a", "#n/a", "nan", "null")  # As R, spreadsheets and databases write an empty cell.
_COLUMNS = ("trace_id", "outcome", "set", "task_id", "agent", "span_id", "span_ids", "error_type")
_HEADER = re.compile(r"(?:^|[,;\t|])[ \"']*trace[ _-]?id[ \"']*(?:[,;\t|]|$)", re.IGNORECASE)
_TRACE_ID = re.compile(r"(?:0x)?([0-9a-f]{32})", re.IGNORECASE)


class Label(NamedTuple):
    """One trace's row. `columns` holds every cell that is not empty, by its header in snake case."""

    failed: bool
    columns: dict[str, str]

    @property
    def set(self) -> str | None:
        return self.columns.get("set")

    @property
    def task_id(self) -> str | None:
        return self.columns.get("task_id")


def read_labels(path: str | os.PathLike[str], *, column: str = "outcome") -> dict[int, Label]:
    """Labels by trace id. A set or a task is spelt as in its first row. Raises `InputError`.

    By the column `label`, a run counts as failed if it is stuck, and rows that do not say are left out.
    """
    return _labels(Path(path), read_rows(Path(path), column), column)


def _labels(path: Path, rows: Iterable[_Row], column: str) -> dict[int, Label]:
    labels: dict[int, Label] = {}
    spellings: dict[tuple[str, str], str] = {}
    for line, trace_id, row in rows:
        if column == "outcome":
            label = Label(has_failed_outcome(row.get(column, ""), f"{path}:{line}"), row)
        elif (word := folded(row.get(column, "na"))) in _STUCK:
            label = Label(_STUCK[word], row)
        elif word in _NO_VALUE:
            continue
        else:
            raise InputError(f"{path}:{line}: the label {word[:40]!r} is neither stuck nor working")
        first = labels.setdefault(trace_id, label)
        if first.failed != label.failed:
            raise InputError(f"{path}:{line}: trace {trace_id:032x} has another {column} further up")
        for group in row.keys() & ("set", "task_id"):
            name = row[group] = spellings.setdefault((group, folded(row[group])), row[group])
            if first.columns.setdefault(group, name) != name:
                raise InputError(f"{path}:{line}: trace {trace_id:032x} has another `{group}` further up")
    if not labels:
        raise InputError(f"{path}: there are no rows under the header")
    return labels


def read_both_kinds(path: Path) -> tuple[dict[int, Label], dict[int, Label]]:
    """The labels that say how runs turned out, and those that say which were stuck. One may be empty."""
    rows = list(read_rows(path, kept=("outcome", "label")))
    has_outcomes = any(_has_value(row, "outcome") for _, _, row in rows)
    # Beside outcomes, a column `label` may hold anything.
    said = (folded(row["label"]) for _, _, row in rows if _has_value(row, "label"))
    says_stuck = any(word in _STUCK or not has_outcomes for word in said)
    if not (has_outcomes or says_stuck):
        raise InputError(f"{path}: needs a column `outcome` or `label`, and rows that fill it")
    stuck = (
        _labels(path, [(line, trace, dict(row)) for line, trace, row in rows], "label") if says_stuck else {}
    )
    return _labels(path, rows, "outcome") if has_outcomes else {}, stuck


def _has_value(row: dict[str, str], name: str) -> bool:
    return name in row and folded(row[name]) not in _NO_VALUE


def folded(name: str) -> str:
    """A name without the differences of typing and saving: case, spacing, Unicode form, and 7.0 for 7."""
    words = unicodedata.normalize("NFKC", name).casefold().split()
    name = "".join(filter(str.isprintable, " ".join(words)))
    return re.sub(r"^(\d+)\.0$", r"\1", name)


def has_failed_outcome(outcome: str, place: str) -> bool:
    word = folded(outcome)
    with suppress(ValueError):
        word = folded(str(float(word)))
    if word not in _SUCCESS + _FAILURE:
        raise InputError(f"{place}: the outcome {outcome[:40]!r} is neither success nor failure")
    return word in _FAILURE


def read_rows(path: Path, *needed: str, kept: tuple[str, ...] = ()) -> Iterator[_Row]:
    """Each row of a CSV with `trace_id` and these columns. In those, and in the `kept`, NA is a value."""
    kept = "set", *needed, *kept  # A set may well be called NA.
    for line, row in _rows(path, ("trace_id", *needed)):
        if not (match := _TRACE_ID.fullmatch(trace := row.get("trace_id", ""))):
            raise InputError(f"{path}:{line}: the trace id {trace[:40]!r} is not 32 hex digits")
        yield (
            line,
            int(match[1], 16),
            {name: row[name] for name in row if name in kept or _has_value(row, name)},
        )


def _rows(path: Path, columns: tuple[str, ...]) -> Iterator[tuple[int, dict[str, str]]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            # Anything above the header is a title.
            above, header = next(((n, line) for n, line in enumerate(file) if _HEADER.search(line)), (0, ""))
            separator = max(",;\t|", key=header.count)
            names = [_snake(name) for name in next(csv.reader([header], delimiter=separator))]
            for name in _COLUMNS:
                if names.count(name) > 1 or (name in columns and name not in names):
                    raise InputError(f"{path}: needs a header row with one `{name}` column")
            rows = csv.reader(file, delimiter=separator, skipinitialspace=True, strict=True)
            for cells in rows:
                line = above + 1 + rows.line_num
                if any(cell.strip() for cell in cells[len(names) :]):
                    raise InputError(f"{path}:{line}: the row has more cells than the header")
                row = {name: cell.strip() for name, cell in zip(names, cells, strict=False) if cell.strip()}
                if row and not (len(cells) == len(names) and all(map(eq, map(_snake, cells), names))):
                    yield line, row
    except (OSError, UnicodeError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _snake(name: str) -> str:
    name = "_".join(re.findall(r"[^\W_]+", folded(name)))
    return next((known for known in _COLUMNS if known.replace("_", "") == name), name)
