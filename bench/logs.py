"""What content in log records costs, on recorded runs that are repeated under new trace ids."""

import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from harness import Row, data_folder, race, show
from steadyspan import Settings
from steadyspan.analysis import load
from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.protocol import LOGS, TRACES
from steadyspan.inputs.convert import to_json, to_protobuf
from steadyspan.inputs.files import Inputs, zstd


def repeated(file: Path, copies: int) -> list[bytes]:
    text = zstd.decompress(file.read_bytes())
    renamed = (re.sub(rb'("traceId": ?")\w{8}', rb"\g<1>%08x" % copy, text) for copy in range(1, copies + 1))
    return [line for one in renamed for line in one.splitlines()]


def report(file: Path) -> None:
    with Inputs([file]) as inputs:
        assert all("content" in run.verdict.signals for run, _ in load.runs(inputs, Settings()))


def relay(requests: list[tuple[bool, bytes]]) -> None:
    annotator = Annotator(Settings(), lambda *_: None, lambda _: None, 1 << 28)
    for is_logs, request in requests:
        annotator.take_logs(request) if is_logs else annotator.annotate(request)
    annotator.expire(10**9, 0)


def parse(requests: list[tuple[bool, bytes]]) -> None:
    for is_logs, request in requests:
        (LOGS if is_logs else TRACES).request.FromString(request)


def each(work: Callable[[bytes], object], items: list[bytes]) -> None:
    for item in items:
        work(item)


def rows(data: Path) -> Iterator[Row]:
    for stack, usual in ("openai-log-content", 20), ("codex", 2):
        for copies in usual, 10 * usual:
            lines, name = (
                repeated(data / "stacks" / stack / "storm.jsonl.zst", copies),
                f"{copies} {stack} runs",
            )
            signals = [LOGS if b"resourceLogs" in line[:30] else TRACES for line in lines]
            requests = [
                (s is LOGS, to_protobuf(line, s.request)) for s, line in zip(signals, lines, strict=True)
            ]
            timed = partial(race, units=copies, rounds=3)
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "runs.jsonl")).write_bytes(b"\n".join(lines))
                decode = partial(each, msgspec.json.decode, lines)
                yield Row("files, a run", name, "decoding the JSON", *timed(partial(report, file), decode))
            floor = partial(parse, requests)
            yield Row("gateway, a run", name, "parsing the protobuf", *timed(partial(relay, requests), floor))
            convert = partial(each, to_json, [request for _, request in requests])
            yield Row("--output, a run", name, "parsing the protobuf", *timed(convert, floor))


if __name__ == "__main__":
    show(rows(data_folder()))
