"""What `report` costs on a gigabyte of transcripts, beside the time to parse them.

    python bench/transcripts.py DATA [MEGABYTES]

The inputs are copies of recorded transcripts, each with fresh ids.
"""

import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count, cycle
from pathlib import Path

import orjson

from probe import cost

# The last eight digits of a UUID, or of an id such as `msg_4811e7dfd74d4831801f`.
_ID_END = re.compile(rb'(?<=[0-9a-f]{4})[0-9a-f]{8}(?=")')
_REQUEST = b'"promptSource"'


def copies(files: list[Path], size: int) -> Iterator[tuple[Path, bytes]]:
    templates, numbers = cycle([(file, _ID_END.split(file.read_bytes())) for file in files]), count()
    while size > 0:
        file, pieces = next(templates)
        text = (b"%08x" % next(numbers)).join(pieces)
        size -= len(text)
        yield file, text


def many_files(files: list[Path], size: int, folder: Path) -> None:
    for number, (file, text) in enumerate(copies(files, size)):
        (folder / f"{number}{file.suffix}").write_bytes(text)


def one_session(files: list[Path], size: int, folder: Path) -> None:
    with (folder / "session.jsonl").open("wb") as session:
        session.writelines(text for _, text in copies(files, size))


def one_run(files: list[Path], size: int, folder: Path) -> None:
    with (folder / "session.jsonl").open("wb") as session:
        for number, (_, text) in enumerate(copies(files, size)):
            session.writelines(line for line in text.splitlines(True) if not number or _REQUEST not in line)


def parse_seconds(folder: Path) -> float:
    started = time.process_time()
    for file in folder.iterdir():
        with file.open("rb") as stream:
            for text in stream if file.suffix == ".jsonl" else [stream.read()]:
                orjson.loads(text)
    return time.process_time() - started


def main(data: Path, size: int) -> None:
    sessions = sorted(data.glob("transcripts/*/*.jsonl"))
    claude_code = [file for file in sessions if file.parent.name == "claude-code"]
    cases: list[tuple[str, Callable[[list[Path], int, Path], None], list[Path], int]] = [
        ("Sessions of the four agents", many_files, sessions, size // 10),
        ("Sessions of the four agents", many_files, sessions, size),
        ("ATIF of real coding work", many_files, [data / "exports/atif-codex.json"], size // 5),
        ("One Claude Code session", one_session, claude_code, size),
        ("One request in one session", one_run, claude_code, size // 10),
    ]
    print(
        "| Input | Size | Runs | Turns | `report` | `orjson.loads` | Ratio | Memory |\n|---"
        + "|--:" * 7
        + "|"
    )
    for name, build, files, its_size in cases:
        with tempfile.TemporaryDirectory() as scratch:
            folder, output = Path(scratch, "input"), Path(scratch, "report.json")
            folder.mkdir()
            build(files, its_size, folder)
            _, seconds, _, megabytes, _ = cost("report", folder, "-o", output)
            runs, floor = orjson.loads(output.read_bytes())["runs"], parse_seconds(folder)
        print(
            f"| {name} | {its_size / 1e6:,.0f} MB | {len(runs):,} | {sum(run['turns'] for run in runs):,} "
            f"| {seconds:.1f} s | {floor:.1f} s | {seconds / floor:.1f} | {megabytes:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2] if sys.argv[2:] else 1000) * 10**6)
