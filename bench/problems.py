"""What finding problems adds to a report's time, and its memory with ever more distinct errors."""

import json
import os
import tempfile
from pathlib import Path

from harness import Row, data_folder, race, show
from probe import cost
from steadyspan import Settings
from steadyspan.analysis import load
from steadyspan.analysis.report.formats import write_report
from steadyspan.analysis.report.summary import Run, Summary
from steadyspan.inputs.files import Inputs
from steadyspan.metrics.prices import Prices
from steadyspan.output import replacing

LETTERS = str.maketrans("0123456789", "ghijklmnop")  # A fingerprint leaves out digits.


def time_taken(data: Path) -> Row:
    folders = [data / "runs", data / "recent"]

    def with_problems() -> None:
        write_report(Inputs(folders), Settings(), {}, "text", Path(os.devnull))

    def without() -> None:
        summary, prices = Summary(), Prices(Settings())
        for report, _ in load.runs(Inputs(folders), Settings()):
            summary.add(Run.of(report, prices))

    times = race(with_problems, without, rounds=3)
    return Row("report", "recorded and recent runs", "the same without problems", *times)


def memory(data: Path) -> None:
    """On copies of the runs, in which each tool's name is its run's own, so that no two share an error."""
    java = data / "runs" / "swebench-java.jsonl.zst"  # Its many stuck runs add to every table.
    print("\n| Copies of the runs | Problems | Memory |\n|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        traces, report = Path(scratch, "traces.jsonl.zst"), Path(scratch, "report.json")
        for copies in 6, 60:
            with replacing(traces) as out:
                for number, batch in enumerate(Inputs([java]).batches()):
                    out.writelines(_copy(batch.data, number * copies + copy) for copy in range(copies))
            peak = cost("report", traces, "-o", report).megabytes
            count = json.loads(report.read_bytes())["summary"]["problem_count"]
            print(f"| {copies} | {count:,} | {peak:.0f} MB |", flush=True)


def _copy(line: bytes, number: int) -> bytes:
    trace = line.partition(b'"traceId":"')[2][:32]
    tool, prefix = b'"gen_ai.tool.name","value":{"stringValue":"', f"{number}_".translate(LETTERS).encode()
    return line.replace(trace, b"%032x" % (number + 1)).replace(tool, tool + prefix) + b"\n"


if __name__ == "__main__":
    show([time_taken(data_folder())])
    memory(data_folder())
