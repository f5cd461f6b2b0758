"""With gzip, gRPC calls do not go through grpcio. Both ways must behave alike."""

import asyncio
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import grpc
import pytest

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


@pytest.mark.parametrize(("seconds", "connections"), [(3600, 1), (0, 3)])
def test_a_connection_is_reused_until_it_is_old(monkeypatch, seconds, connections):
    monkeypatch.setattr(http2, "_REUSE_SECONDS", seconds)
    peers = set()
    with serving(lambda _, context: peers.add(context.peer()) or b"") as url:
        assert export(url, "gzip", [b"a"], [b"b"], [b"c"]) == [TRACES.response()] * 3
    assert len(peers) == connections
