"""What the file commands cost beside their floor, on one core and on two, and with ten times the input.

    python bench/files.py DATA [rows] [commands] [growth] [exports]

The floor decompresses the same files and parses them with orjson. It all takes about three minutes.
"""

import json
import os
import runpy
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import orjson
from msgspec.structs import replace

from harness import Row, data_folder, race, show
from probe import cost
from recorded import Trace, read_traces, with_histories, without_content
from steadyspan import Settings
from steadyspan.analysis.enrich import enrich
from steadyspan.analysis.report.formats import write_report
from steadyspan.dialects.reader import Reader
from steadyspan.inputs import otlp_writer
from steadyspan.inputs.compression import decompressed
from steadyspan.inputs.files import Inputs
from steadyspan.output import replacing
from steadyspan.runs.engine import Engine
from steadyspan.runs.link import link
from steadyspan.runs.replay import judge_all
from transcripts import many_files

WRITERS = runpy.run_path(str(Path(__file__).parents[1] / "tests/files/backends.py"))["WRITERS"]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
NOWHERE = Path(os.devnull)
FLOOR = "decompress, orjson.loads"


def rows(data: Path) -> Iterator[Row]:
    """CPU time on one core, in a process that has started."""
    with _inputs(data) as inputs:
        for name, folder in inputs.items():
            ours, floor = race(
                partial(_report, folder), partial(_parse, _files(folder)), rounds=_rounds(name)
            )
            yield Row("report", name, FLOOR, ours, floor)
            if name in ("recorded runs", "sessions of four coding agents"):
                rest = ours - _reading_and_judging(folder)
                yield Row("report, but for Reader.read and Engine.judge", name, FLOOR, rest, floor)
    for name, folder in ("recorded runs", data / "runs"), ("captures, every dialect", data / "captures"):
        times = race(partial(_enrich, folder), partial(_parse, _files(folder), rewrite=True), rounds=1)
        yield Row("enrich", name, f"{FLOOR} and dumps", *times)


def _rounds(name: str) -> int:
    return 3 if name == "recorded runs" else 1


@contextmanager
def _inputs(data: Path) -> Iterator[dict[str, Path]]:
    sample = read_traces([*data.glob("runs/*.zst"), *data.glob("recent/*.zst")], per_file=12)
    with tempfile.TemporaryDirectory() as scratch:
        sessions, atif, histories, bare = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(4))
        many_files(sorted(data.glob("transcripts/*/*.jsonl")), 30_000_000, sessions)
        many_files([data / "exports/atif-codex.json"], 10_000_000, atif)
        _save(with_histories(sample[::3]), histories)
        _save(without_content(sample), bare)
        yield {
            "recorded runs": data / "runs",
            "recent runs": data / "recent",
            "some of both, with whole histories": histories,
            "some of both, without content": bare,
            "captures, every dialect": data / "captures",
            "sessions of four coding agents": sessions,
            "ATIF of real coding work": atif,
        }


def _save(traces: list[Trace], folder: Path) -> None:
    with replacing(folder / "traces.jsonl.zst") as out:
        out.writelines(otlp_writer.request(spans.values()) + b"\n" for spans in traces)


def _files(folder: Path) -> list[Path]:
    return Inputs([folder]).files


def _report(folder: Path) -> None:
    write_report(Inputs([folder]), Settings(), {}, "json", NOWHERE)


def _enrich(folder: Path) -> None:
    enrich(Inputs([folder]), Settings(), NOWHERE)


def _parse(files: list[Path], rewrite: bool = False) -> None:
    with NOWHERE.open("wb") as out:
        for file in files:
            with file.open("rb", 2**18) as raw:
                stream = decompressed(raw)
                for text in stream if ".jsonl" in file.suffixes else [stream.read()]:
                    if rewrite:
                        out.write(orjson.dumps(orjson.loads(text), option=orjson.OPT_APPEND_NEWLINE))
                    else:
                        orjson.loads(text)


def _reading_and_judging(folder: Path) -> float:
    """The CPU time of the part that the span processor and the gateway have too."""
    reader, engine, traces, seconds = Reader(Settings()), Engine(Settings(), float), defaultdict(list), 0.0
    for batch in Inputs([folder]).batches():
        spans, started = list(batch.spans()), time.process_time()
        records = list(map(reader.record, spans))
        seconds += time.process_time() - started
        for span, record in zip(spans, records, strict=True):
            traces[int.from_bytes(span.trace_id)].append(record)
    for trace in traces.items():
        linked, started = link(*trace), time.process_time()
        judge_all(engine, linked)
        seconds += time.process_time() - started
        engine.updates.clear()
    return seconds


def commands(data: Path) -> None:
    """Print what each command costs on one session, and on a folder with one core and with two."""
    print(
        "\n| Command | Folder | One session | One core | Two cores | Two over one | Serial share | Memory |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    runs, session = data / "runs", data / "transcripts/claude-code/storm.jsonl"
    with tempfile.TemporaryDirectory() as scratch:
        sessions = Path(scratch)
        many_files(sorted(data.glob("transcripts/*/*.jsonl")), 100_000_000, sessions)
        for name, folder in (
            ("report", runs),
            ("report", sessions),
            *((f"report --format {form}", runs) for form in ("json", "csv", "markdown", "html")),
            *((name, runs) for name in ("enrich", "explain", "doctor", "eval", "compare")),
        ):
            more = {"eval": ["--labels", runs / "labels.csv"], "enrich": ["-o", NOWHERE]}.get(name, [])
            words = [*name.split(), *more, *[session] * (name == "compare")]
            small = cost(*words, runs / "tau-airline.jsonl.zst" if name == "eval" else session, cores=2)
            two = cost(*words, folder, cores=2)
            # These differ from the text report only in how they write.
            one = None if name.endswith(("json", "csv", "markdown")) else cost(*words, folder)
            alone, ratio = (f"{one.wall:.1f} s", f"{two.wall / one.wall:.2f}") if one else ("", "")
            source = "Recorded runs" if folder is runs else "100 MB of sessions"
            times = f"{small.cpu:.2f} s | {alone} | {two.wall:.1f} s | {ratio} | {two.serial / two.cpu:.2f}"
            print(f"| `{name}` | {source} | {times} | {two.megabytes:.0f} MB |", flush=True)
    print("\nThe time for one session is CPU time; `eval` has a small set of runs. The others are wall time.")


def growth(data: Path) -> None:
    """Print CPU time and peak memory on two cores, for a third of the runs and for ten copies of that."""
    print("\n| Command | Once | Ten times | Memory, once | Memory, ten times | Largest worker |")
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold, page = (Path(scratch, name) for name in ("1.jsonl.zst", "10.jsonl.zst", "page.html"))
        with replacing(once) as first, replacing(tenfold) as copies:
            for batch in (batch for batch in Inputs([data / "runs"]).batches() if batch.number % 3 == 0):
                trace = batch.data.partition(b'"traceId":"')[2][:32]
                first.write(batch.data + b"\n")
                copies.writelines(
                    batch.data.replace(trace, b"%d%b" % (n, trace[1:])) + b"\n" for n in range(10)
                )
        for name, more in ("report --format html", ["-o", page]), ("doctor", []):
            one, ten = (cost(*name.split(), source, *more, cores=2) for source in (once, tenfold))
            sizes = " | ".join(
                f"{size:.0f} MB" for size in (one.megabytes, ten.megabytes, ten.worker_megabytes)
            )
            print(f"| `{name}` | {one.cpu:.1f} s | {ten.cpu:.1f} s | {sizes} |", flush=True)
        print(f"\nThe page for the ten copies takes {page.stat().st_size / 1e6:.1f} MB.")
        if chromium := shutil.which("chromium"):
            print(f"It is loaded, sorted and showing a chart after {_seconds_to_use(page, chromium):.1f} s.")


def exports(data: Path) -> None:
    """Print what `report` costs on some recorded runs as each backend saves them, and on ten copies."""
    traces = read_traces(data.glob("runs/tau2*"), per_file=20)
    spans = [span for trace in traces for span in trace.values()]
    print("\n| Export | Size | Once | Beside orjson | Ten times | Beside orjson |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "export.json")
        for name, write in WRITERS.items():
            cells = []
            for copies in 1, 10:
                copied = (
                    replace(s, trace_id=bytes([n]) + s.trace_id[1:]) for n in range(copies) for s in spans
                )
                path.write_text("[" + ",".join(json.dumps(write(span)) for span in copied) + "]")
                ours, floor = race(partial(_report, path), partial(_parse, [path]), rounds=1)
                cells += f"{ours:.2f} s", f"{ours / floor:.0f}"
            print(f"| {name} | {path.stat().st_size / 1e7:.1f} MB | {' | '.join(cells)} |", flush=True)


def _seconds_to_use(page: Path, chromium: str) -> float:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page()
        started = time.monotonic()
        tab.goto(page.as_uri())
        tab.click("#runs th >> text=Wasted")
        tab.click("#runs tbody tr")
        tab.wait_for_selector(".chart")
        return time.monotonic() - started


if __name__ == "__main__":
    parts = {
        "rows": lambda data: show(rows(data)),
        "commands": commands,
        "growth": growth,
        "exports": exports,
    }
    for part in sys.argv[2:] or parts:
        parts[part](data_folder())
