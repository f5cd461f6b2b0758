"""What `report`, `enrich` and `eval` cost beside their floor, and how they grow with ten times the input."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import orjson
from msgspec.structs import replace
from playwright.sync_api import sync_playwright

from harness import Row, data_folder, race, show
from steadyspan import Settings
from steadyspan.analysis.enrich import enrich
from steadyspan.analysis.report.formats import write_report
from steadyspan.cli import main
from steadyspan.inputs.files import Inputs
from steadyspan.output import replacing

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from files.backends import WRITERS

EXPORT_SPANS = 5_000
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
NOWHERE = Path(os.devnull)


def rows(data: Path) -> Iterator[Row]:
    for name, folder in ("recorded runs", data / "runs"), ("captures, every dialect", data / "captures"):
        for command, floor, beside in (
            (_report, _parse, "decompress, orjson.loads"),
            (_enrich, _rewrite, "decompress, orjson.loads and dumps"),
        ):
            times = race(partial(command, folder), partial(floor, folder), rounds=3)
            yield Row(command.__name__[1:], name, beside, *times)
    times = race(partial(_eval, data / "runs"), partial(_parse, data / "runs"), rounds=3)
    yield Row("eval", "recorded runs", "decompress, orjson.loads", *times)


def _eval(folder: Path) -> None:
    main(
        ["eval", str(folder), "--labels", str(folder / "labels.csv"), "-o", os.devnull], standalone_mode=False
    )


def _report(folder: Path) -> None:
    write_report(Inputs([folder]), Settings(), {}, "json", NOWHERE)


def _enrich(folder: Path) -> None:
    enrich(Inputs([folder]), Settings(), NOWHERE)


def _parse(folder: Path) -> None:
    for batch in Inputs([folder]).batches():
        orjson.loads(batch.data)


def _rewrite(folder: Path) -> None:
    with NOWHERE.open("wb") as out:
        for batch in Inputs([folder]).batches():
            out.write(orjson.dumps(orjson.loads(batch.data), option=orjson.OPT_APPEND_NEWLINE))


def growth(data: Path) -> None:
    """Print each command's CPU time and peak memory, start-up included, on the runs and on ten copies."""
    print("\n| Command | Once | Ten times | Memory, once | Memory, ten times |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        tenfold, page = Path(scratch, "tenfold.jsonl.zst"), Path(scratch, "report.html")
        with replacing(tenfold) as out:
            for batch in Inputs([data / "runs"]).batches():
                trace = orjson.loads(batch.data)["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["traceId"]
                for copy in range(10):
                    out.write(batch.data.replace(trace.encode(), f"{copy}{trace[1:]}".encode()) + b"\n")
        for name, output in ("enrich", NOWHERE), ("report", NOWHERE), ("report --format html", page):
            once, ten = (_cost(*name.split(), source, "-o", output) for source in (data / "runs", tenfold))
            print(f"| `{name}` | {once[0]:.1f} s | {ten[0]:.1f} s | {once[1]:.0f} MB | {ten[1]:.0f} MB |")
        print(f"\nThe page for ten times the runs takes {page.stat().st_size / 1e6:.1f} MB.")
        if chromium := shutil.which("chromium"):
            print(f"It is loaded, sorted and showing a chart after {_seconds_to_use(page, chromium):.1f} s.")


def exports(data: Path) -> None:
    """Print what `report` costs on some recorded runs as each backend saves them, and on ten copies."""
    spans = list(Inputs(sorted((data / "runs").glob("tau2*"))).spans())[:EXPORT_SPANS]
    print("\n| Export | Size | Beside orjson | Once | Ten times | Memory, once | Memory, ten times |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold = Path(scratch, "once.json"), Path(scratch, "tenfold.json")
        for name, write in WRITERS.items():
            for path, copies in (once, 1), (tenfold, 10):
                copied = (
                    replace(s, trace_id=bytes([n]) + s.trace_id[1:]) for n in range(copies) for s in spans
                )
                path.write_text("[" + ",".join(json.dumps(write(span)) for span in copied) + "]")
            ours, floor = race(partial(_report, once), lambda: orjson.loads(once.read_bytes()), rounds=3)
            one, ten = (_cost("report", path, "-o", NOWHERE) for path in (once, tenfold))
            costs = f"{one[0]:.1f} s | {ten[0]:.1f} s | {one[1]:.0f} MB | {ten[1]:.0f} MB"
            print(
                f"| {name} | {once.stat().st_size / 1e6:.0f} MB | {ours / floor:.0f} | {costs} |", flush=True
            )


def _seconds_to_use(page: Path, chromium: str) -> float:
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        started = time.monotonic()
        tab.goto(page.as_uri())
        tab.click("#runs th >> text=Wasted")
        tab.click("#runs tbody tr")
        tab.wait_for_selector(".chart")
        return time.monotonic() - started


def _cost(*arguments: str | Path) -> tuple[float, float]:
    # A child inherits its parent's peak in getrusage, so the command reads its own from /proc.
    probe = (
        "import sys, time; from steadyspan.cli import main; main(sys.argv[1:], standalone_mode=False);"
        "print(time.process_time(), open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    seconds, kibibytes = subprocess.check_output([sys.executable, "-c", probe, *arguments]).split()
    return float(seconds), int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    show(rows(data_folder()))
    growth(data_folder())
    exports(data_folder())
