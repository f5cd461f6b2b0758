"""`steadyspan serve` beside the Collector doing OTLP -> transform processor -> OTLP, and its memory.

Both run as real processes between a sender and a sink here. Only their own CPU time is counted. Needs Linux.
"""

import ctypes
import gc
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import grpc
from isal import igzip

from harness import Row, data_folder, show
from otlp_traffic import Traffic, captures, runs, traffic, with_other_spans
from recorded import Trace, with_histories, without_content
from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.protocol import PROTOBUF, TRACES
from steadyspan.gateway.recent import Recent
from steadyspan.settings import Settings

_PROTOCOLS = ("http/protobuf", "grpc")
_ROUNDS = 3


class Server(NamedTuple):
    pid: int
    port: int
    send: Callable[[bytes], object]

    def cpu_seconds(self) -> float:
        return time.clock_gettime(~self.pid << 3 | 2)  # What clock_getcpuclockid gives.

    def held_megabytes(self) -> float:
        with closing(HTTPConnection("127.0.0.1", self.port)) as link:
            link.request("GET", "/metrics")
            metrics = link.getresponse().read()
        return float(re.findall(rb"(?m)^steadyspan_gateway_step_logs_size\S* (.+)", metrics)[0]) / 1e6

    def megabytes(self) -> float:
        return int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextmanager
def _sink(protocol: str) -> Iterator[int]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(
                f"HTTP/1.1 200 OK\r\nContent-Type: {PROTOBUF}\r\nContent-Length: 0\r\n\r\n".encode()
            )

    if protocol == "grpc":
        server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.max_receive_message_length", -1)])
        methods = {"Export": grpc.unary_unary_rpc_method_handler(lambda *_: b"")}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(TRACES.service, methods)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield port
        server.stop(0)
    else:
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
            threading.Thread(target=http.serve_forever, daemon=True).start()
            yield http.server_address[1]
            http.shutdown()


def _sender(stack: ExitStack, port: int, protocol: str, compression: str) -> Callable[[bytes], object]:
    if protocol == "grpc":
        packing = grpc.Compression.Gzip if compression == "gzip" else None
        channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", False)], packing)
        return stack.enter_context(channel).unary_unary(f"/{TRACES.service}/Export")
    link = HTTPConnection("127.0.0.1", port)
    stack.callback(link.close)
    headers = {"Content-Type": PROTOBUF} | ({"Content-Encoding": "gzip"} if compression == "gzip" else {})

    def send(request: bytes) -> None:
        body = igzip.compress(request) if compression == "gzip" else request
        link.request("POST", "/v1/traces", body, headers)
        reply = link.getresponse()
        assert (reply.read(), reply.status)[1] == 200

    return send


def _start(stack: ExitStack, command: Callable[[str], list[str]], protocol: str, compression: str) -> Server:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet = {"OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none"}
    process = subprocess.Popen(
        command(f"127.0.0.1:{port}"), env=os.environ | quiet, stderr=subprocess.DEVNULL
    )
    stack.callback(process.wait)
    stack.callback(process.kill)
    while process.poll() is None:
        with socket.socket() as probe:
            if not probe.connect_ex(("127.0.0.1", port)):
                return Server(process.pid, port, _sender(stack, port, protocol, compression))
        time.sleep(0.05)
    raise RuntimeError(f"{process.args} stopped")


def _steadyspan(stack: ExitStack, sink: int, protocol: str, compression: str) -> Server:
    def command(address: str) -> list[str]:
        used, unused = ("--grpc", "--http") if protocol == "grpc" else ("--http", "--grpc")
        export = ["--export", f"http://127.0.0.1:{sink}", "--export-protocol", protocol]
        program = str(Path(sys.executable).with_name("steadyspan"))
        return [program, "serve", used, address, unused, "off", *export, "--export-compression", compression]

    return _start(stack, command, protocol, compression)


def _collector(stack: ExitStack, sink: int, protocol: str, compression: str) -> Server:
    """It sets as many constants as steadyspan sets attributes on such spans, and no more."""
    step = {"state": '"stable"', "turn": "3"}
    run = {"scope": '"run"', "state": '"stable"', "pattern": '"healthy"', "confidence": "0.0", "turns": "10"}
    run |= {"recovered": "false", "signals": '["tokens", "tools"]'}
    run |= {f"tokens.{name}": "1000" for name in ("input", "output", "wasted")}
    attributes = {
        "chat": step | {"energy": "0.5", "growth_ratio": "1.1"},
        "execute_tool": step,
        "invoke_agent": run,
    }
    groups = [
        {
            "context": "span",
            "conditions": [f'span.attributes["gen_ai.operation.name"] == "{operation}"'],
            "statements": [f'set(span.attributes["steadyspan.{key}"], {v})' for key, v in values.items()],
        }
        for operation, values in attributes.items()
    ]
    kind = protocol.partition("/")[0]
    onward = {"endpoint": f"http://127.0.0.1:{sink}", "compression": compression, "tls": {"insecure": True}}
    pipeline = {"receivers": ["otlp"], "processors": ["transform"], "exporters": [f"otlp_{kind}"]}
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "collector.yaml"
    build = ["make", "-s", "-C", str(Path(__file__).parents[1]), "otelcol"]
    program = os.environ.get("OTELCOL") or subprocess.check_output(build, text=True).split()[-1]

    def command(address: str) -> list[str]:
        limit = {"max_recv_msg_size_mib": 64} if kind == "grpc" else {}
        config = {
            "receivers": {"otlp": {"protocols": {kind: {"endpoint": address, **limit}}}},
            "processors": {"transform": {"trace_statements": groups}},
            # Without a queue it too answers only when the sink has.
            "exporters": {f"otlp_{kind}": onward | {"sending_queue": {"enabled": False}}},
            "service": {"pipelines": {"traces": pipeline}, "telemetry": {"metrics": {"level": "none"}}},
        }
        path.write_text(json.dumps(config))
        return [program, "--config", str(path)]

    return _start(stack, command, protocol, compression)


def _cost(server: Server, requests: list[bytes]) -> float:
    before = server.cpu_seconds()
    for request in requests:
        server.send(request)
    return server.cpu_seconds() - before


def _race(load: Traffic, protocol: str, compression: str) -> tuple[float, float]:
    """CPU seconds a span for each server. They take turns at each request, so that noise falls on both."""
    with ExitStack() as stack:
        way = (stack.enter_context(_sink(protocol)), protocol, compression)
        servers, pairs = (_steadyspan(stack, *way), _collector(stack, *way)), []
        for server in servers:
            _cost(server, load.fresh()[:5])
        for _ in range(_ROUNDS):
            before = [server.cpu_seconds() for server in servers]
            for request in load.fresh():
                for server in servers:
                    server.send(request)
            pairs.append([(s.cpu_seconds() - at) / load.spans for s, at in zip(servers, before, strict=True)])
    ours, theirs = sorted(pairs, key=lambda pair: pair[0] / pair[1])[_ROUNDS // 2]
    return ours, theirs


def rows(data: Path) -> Iterator[Row]:
    """CPU time for one span."""
    many, captured = runs(data, 30), captures(data)
    bare, whole = without_content(many), with_histories(many[::30])
    for name, compression, load in (
        ("a tenth GenAI, whole histories", "gzip", traffic(with_other_spans(whole, captured, 9))),
        ("all GenAI, no content", "gzip", traffic(bare)),
        ("all GenAI, whole histories", "none", traffic(with_histories(many[::10]))),
        ("all GenAI, no content, 8 spans a request", "none", traffic(bare[::10], 8)),
        ("captures of every stack", "none", traffic(captured)),
    ):
        for protocol in _PROTOCOLS:
            times = _race(load, protocol, compression)
            yield Row(f"serve, {protocol}, {compression}", name, "Collector, transform", *times)


def latency(data: Path) -> None:
    """The time from sending a request to its answer, less the median of that straight to the sink."""
    print("| Transport | Input | steadyspan p50 | p99 | Collector p50 | p99 |\n|---|---|--:|--:|--:|--:|")
    bare = without_content(runs(data, 30))
    made = {
        "a tenth GenAI": traffic(with_other_spans(bare[::10], captures(data), 9)),
        "all GenAI": traffic(bare),
    }
    for protocol in _PROTOCOLS:
        with ExitStack() as stack:
            way = (stack.enter_context(_sink(protocol)), protocol, "none")
            senders = [_sender(stack, *way), _steadyspan(stack, *way).send, _collector(stack, *way).send]
            for name, load in made.items():
                times: list[list[float]] = [[], [], []]
                for request in (request for _ in range(10) for request in load.fresh()):
                    for send, taken in zip(senders, times, strict=True):
                        started = time.perf_counter()
                        send(request)
                        taken.append(time.perf_counter() - started)
                direct, *servers = (statistics.quantiles(taken, n=100) for taken in times)
                cells = [f"{(server[at] - direct[49]) * 1e3:.1f} ms" for server in servers for at in (49, 98)]
                print(f"| {protocol} | {name} | {' | '.join(cells)} |", flush=True)


def _unfinished(traces: list[Trace], spans: int) -> list[Trace]:
    """The first spans of the traces that have more than so many."""
    return [dict(islice(trace.items(), spans)) for trace in traces if len(trace) > spans]


def memory(data: Path) -> None:
    """Resident memory while runs of ten spans without content pile up, whose roots never end."""
    print("| Spans sent | Resident | Of that, run state |\n|--:|--:|--:|")
    load = traffic(_unfinished(without_content(runs(data, 100)), 10)[:1000])
    with ExitStack() as stack:
        server = _steadyspan(stack, stack.enter_context(_sink("http/protobuf")), "http/protobuf", "none")
        for done in range(301):
            if done % 100 == 0:
                sizes = f"{server.megabytes():.0f} MB | {server.held_megabytes():.0f} MB"
                print(f"| {done * load.spans:,} | {sizes} |", flush=True)
            _cost(server, load.fresh())


def agent(data: Path) -> None:
    """The bytes that one open run with content takes, and those that the gateway counts. Needs glibc."""
    if os.environ.get("PYTHONMALLOC") != "malloc":  # So that one allocator counts Python's objects and C's.
        command = [sys.executable, __file__, str(data), "--agent"]
        subprocess.run(command, env=os.environ | {"PYTHONMALLOC": "malloc"})
        return

    class Heap(ctypes.Structure):
        _fields_ = (("fields", ctypes.c_size_t * 10),)

    def allocated() -> int:
        gc.collect()
        info = ctypes.CFUNCTYPE(Heap)(("mallinfo2", ctypes.CDLL(None)))()
        return info.fields[4] + info.fields[7]

    recorded = runs(data, 10)
    for spans in 2, 20, 120:
        annotator, traces = Annotator(Settings(), print, print, 1 << 30), _unfinished(recorded, spans)
        load, sizes = traffic(traces), []
        for _ in range(2):  # The first pass also sets up buffers and tables, which all runs share.
            for request in load.fresh():
                annotator.annotate(request)
            annotator.annotated = Recent(0)  # The retry cache has a limit of its own.
            sizes.append((allocated(), annotator.size))
        taken, counted = ((after - before) // len(traces) for before, after in zip(*sizes, strict=True))
        print(f"An open run of {spans} spans: {taken:,} bytes, counted as {counted:,}")


if __name__ == "__main__":
    parts = {"speed": lambda data: show(rows(data)), "latency": latency, "memory": memory, "agent": agent}
    for part in [name for name in parts if f"--{name}" in sys.argv] or parts:
        parts[part](data_folder())
