"""With gzip, gRPC calls do not go through grpcio. Both ways must behave alike."""

import asyncio
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import pytest
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from hyperframe.frame import GoAwayFrame

from gateway.servers import Answer, Backend
from steadyspan.gateway import http2
from steadyspan.gateway.exporter import Exporter
from steadyspan.gateway.protocol import STATUS_DETAILS, TRACES, ExportError, Reason
from steadyspan.gateway.target import Export, target_for

both_ways = pytest.mark.parametrize("compression", ["none", "gzip"])


def export(url, compression, *rounds, seconds=60):
    """The response or the error for each request. Those of a round are sent at once."""

    async def run():
        flags = Export(url, "grpc", compression=compression, timeout_seconds=seconds)
        exporter, found = Exporter({TRACES: target_for(TRACES, flags)}), []
        for requests in rounds:
            sent = (exporter.send(TRACES, request) for request in requests)
            found += await asyncio.gather(*sent, return_exceptions=True)
        await exporter.close()
        return found

    return asyncio.run(run())


@contextmanager
def serving(answer, **options):
    with ThreadPoolExecutor(2) as pool:
        methods = {"Export": grpc.unary_unary_rpc_method_handler(answer)}
        server = grpc.server(pool, [grpc.method_handlers_generic_handler(TRACES.service, methods)], **options)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        yield f"http://127.0.0.1:{port}"
        server.stop(0)


@both_ways
def test_requests_of_any_size_arrive_whole(compression):
    requests = [random.Random(size).randbytes(size) for size in (1, 16_384, 65_536, 9_000_000)]
    with closing(Backend()) as backend:
        assert export(backend.urls["grpc"], compression, requests, requests) == [TRACES.response()] * 8
    assert sorted(backend.bodies()) == sorted(requests * 2)


@both_ways
def test_an_error_comes_with_its_message_and_its_advice(compression):
    advice = ((STATUS_DETAILS, ExportError(Reason.THROTTLED, "x", 7).status().SerializeToString()),)
    with closing(Backend()) as backend:
        backend.answer = lambda _: Answer(429, grpc.StatusCode.RESOURCE_EXHAUSTED, "100% é".encode(), advice)
        (error,) = export(backend.urls["grpc"], compression, [b"x"])
    assert (error.reason, error.delay_seconds, r"100% \xe9" in str(error)) == (Reason.THROTTLED, 7, True)


@both_ways
def test_a_compressed_answer_is_read_after_a_request_that_was_refused_for_its_size(compression):
    said = TRACES.response(partial_success={"error_message": "old " * 99})
    with serving(lambda *_: said.SerializeToString(), compression=grpc.Compression.Gzip) as url:
        error, response = export(url, compression, [random.Random(1).randbytes(9_000_000)], [b"x"])
    assert (error.reason, response) == (Reason.TOO_LARGE, said)


@both_ways
@pytest.mark.parametrize("fault", ["is down", "is silent", "hangs up", "speaks HTTP/1"])
def test_a_backend_that_gives_no_grpc_answer_is_retryable(compression, fault):
    def answer():
        with server.accept()[0] as connection:
            connection.recv(1 << 16)
            connection.sendall(b"" if fault == "hangs up" else b"HTTP/1.1 200 OK\r\n\r\n")

    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if fault != "is down":
            server.listen()
        if fault in ("hangs up", "speaks HTTP/1"):
            threading.Thread(target=answer, daemon=True).start()
        url, seconds = f"http://127.0.0.1:{server.getsockname()[1]}", 0.05 if fault == "is silent" else 60
        (error,) = export(url, compression, [b"x"], seconds=seconds)
    assert error.reason is Reason.UNAVAILABLE


@contextmanager
def scripted(script):
    """An HTTP/2 server for one request. It answers with headers, bytes of body, frames and resets."""

    def answer():
        h2, seen = H2Connection(H2Configuration(client_side=False)), []
        h2.initiate_connection()
        with server.accept()[0] as connection:
            while not any(isinstance(event, events.StreamEnded) for event in seen):
                connection.sendall(h2.data_to_send())
                seen = h2.receive_data(connection.recv(1 << 16))
            for part in script:
                if isinstance(part, dict):
                    h2.send_headers(1, part.items(), end_stream=part is script[-1])
                elif isinstance(part, bytes):
                    h2.send_data(1, part, end_stream=part is script[-1])
                elif part == "reset":
                    h2.reset_stream(1)
                connection.sendall(part.serialize() if isinstance(part, GoAwayFrame) else h2.data_to_send())
            while connection.recv(1 << 16):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        pool.submit(answer)
        yield f"http://127.0.0.1:{server.getsockname()[1]}"


HEAD, EMPTY, OK = {":status": "200", "content-type": "application/grpc"}, bytes(5), {"grpc-status": "0"}
ANSWERS = {
    "taken": ([HEAD, EMPTY, OK], None),
    "taken while stopping": (
        [GoAwayFrame(last_stream_id=2**31 - 1), HEAD, GoAwayFrame(last_stream_id=1), EMPTY, OK],
        None,
    ),
    "stopped before it came": ([GoAwayFrame(last_stream_id=0)], Reason.UNAVAILABLE),
    "reset before the status": ([HEAD, EMPTY, "reset"], Reason.UNAVAILABLE),
    "no status": ([HEAD, EMPTY], Reason.UNAVAILABLE),
    "an error after a message": ([HEAD, EMPTY, {"grpc-status": "14"}], Reason.UNAVAILABLE),
    "only trailers": ([HEAD | {"grpc-status": "3"}], Reason.INVALID),
    "a proxy is busy": ([{":status": "503"}], Reason.UNAVAILABLE),
    "too large for a proxy": ([{":status": "413"}], Reason.TOO_LARGE),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_only_a_status_of_ok_confirms_delivery(name):
    script, reason = ANSWERS[name]
    with scripted(script) as url:
        (found,) = export(url, "gzip", [b"x"])
    assert (found.reason if reason else found) == (reason or TRACES.response())
    assert "in time" not in str(found)


@both_ways
def test_a_backend_that_stops_gracefully_finishes_the_request(compression):
    def answer(*_):
        server.stop(60).wait(0.2)
        return b""

    with ThreadPoolExecutor(1) as pool:
        methods = {"Export": grpc.unary_unary_rpc_method_handler(answer)}
        server = grpc.server(pool, [grpc.method_handlers_generic_handler(TRACES.service, methods)])
        url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        assert export(url, compression, [b"x"]) == [TRACES.response()]


def test_a_silent_address_gives_way_to_the_next(monkeypatch):
    connect = asyncio.SelectorEventLoop.sock_connect

    async def connect_but_to_the_first(loop, sock, address):
        await (asyncio.Future() if address[0] == "127.0.0.2" else connect(loop, sock, address))

    def addresses(_, port, *__):
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (f"127.0.0.{last}", port)) for last in (2, 1)]

    monkeypatch.setattr(asyncio.SelectorEventLoop, "sock_connect", connect_but_to_the_first)
    monkeypatch.setattr(socket, "getaddrinfo", addresses)
    with serving(lambda *_: b"") as url:
        assert export(url.replace("127.0.0.1", "localhost"), "gzip", [b"x"], seconds=10) == [
            TRACES.response()
        ]


@pytest.mark.parametrize(("seconds", "connections"), [(3600, 1), (0, 3)])
def test_a_connection_is_reused_until_it_is_old(monkeypatch, seconds, connections):
    monkeypatch.setattr(http2, "_REUSE_SECONDS", seconds)
    peers = set()
    with serving(lambda _, context: peers.add(context.peer()) or b"") as url:
        assert export(url, "gzip", [b"a"], [b"b"], [b"c"]) == [TRACES.response()] * 3
    assert len(peers) == connections
