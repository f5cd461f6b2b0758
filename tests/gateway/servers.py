"""`steadyspan serve` as a process, a backend that can be told how to answer, and senders."""

import gzip
import http.client
import os
import queue
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import grpc

from steadyspan.gateway.protocol import PROTOBUF, SIGNALS, TRACES

COMMAND = [str(Path(sys.executable).with_name("steadyspan")), "serve"]


class Received(NamedTuple):
    signal: str
    body: bytes
    headers: dict


class Answer(NamedTuple):
    status: int = 200
    code: grpc.StatusCode = grpc.StatusCode.OK
    body: bytes = b""
    headers: tuple = ()


class Backend:
    """Listens for both protocols. `answer` is given each trace request, and `answer_logs` each of logs."""

    def __init__(self, tls=None, credentials=None):
        self.reset()
        backend = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                headers = {name.lower(): value for name, value in self.headers.items()} | {"path": self.path}
                answer = backend._take(self.path.partition("?")[0].rpartition("/")[2], body, headers)
                self.send_response(answer.status)
                for header in (*answer.headers, ("Content-Length", len(answer.body))):
                    if isinstance(header[1], str | int):
                        self.send_header(*header)
                self.end_headers()
                self.wfile.write(answer.body)

            def log_message(self, *_):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        self._grpc = grpc.server(ThreadPoolExecutor(8), options=[("grpc.max_receive_message_length", -1)])
        for signal in SIGNALS:
            method = grpc.unary_unary_rpc_method_handler(
                lambda *call, name=signal.name: self._call(name, *call)
            )
            self._grpc.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(signal.service, {"Export": method})]
            )
        here = "127.0.0.1:0"
        port = self._grpc.add_secure_port(here, credentials) if tls else self._grpc.add_insecure_port(here)
        self._grpc.start()
        scheme = "https" if tls else "http"
        self.urls = {
            "grpc": f"{scheme}://127.0.0.1:{port}",
            "http/protobuf": f"{scheme}://127.0.0.1:{self._http.server_port}",
        }

    def reset(self):
        self.received = []
        self.answer = self.answer_logs = lambda _: Answer()

    def bodies(self, signal="traces"):
        return [one.body for one in self.received if one.signal == signal]

    def _take(self, signal, body, headers):
        answer = {"traces": self.answer, "logs": self.answer_logs}.get(signal, lambda _: Answer())(body)
        if answer.status == 200:
            self.received.append(Received(signal, body, headers))
        return answer

    def _call(self, signal, body, context):
        answer = self._take(signal, body, dict(context.invocation_metadata()))
        if answer.code is not grpc.StatusCode.OK:
            context.set_trailing_metadata(
                [header for header in answer.headers if isinstance(header[1], bytes)]
            )
            context.abort(answer.code, answer.body.decode() or "as told")
        return answer.body

    def close(self):
        self._http.shutdown()
        self._http.server_close()
        self._grpc.stop(0)


class Server:
    def __init__(self, *flags, **environment):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
        command = [*COMMAND, "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", *map(str, flags)]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env=inherited | environment
        )
        self.log, ports = "", queue.Queue()

        def follow():
            for line in self.process.stderr:
                self.log += line
                if "listening" in line:
                    ports.put(re.findall(r"on 127.0.0.1:(\d+)", line))
            ports.put(None)

        self._follower = threading.Thread(target=follow, daemon=True)
        self._follower.start()
        found = ports.get(timeout=120)
        assert found, self.log
        self.grpc_port, self.http_port = map(int, found)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.wait()

    def stop(self):
        self.process.terminate()
        assert self.wait() == 0, self.log

    def wait(self):
        code = self.process.wait(120)
        self._follower.join()
        self.process.stderr.close()
        return code

    def http(self, body=None, path="/v1/traces", tls=None, **headers):
        """The response, with its body as `data`."""
        address = ("127.0.0.1", self.http_port)
        link = (
            http.client.HTTPSConnection(*address, context=tls)
            if tls
            else http.client.HTTPConnection(*address)
        )
        try:
            headers = {
                name.replace("_", "-"): value for name, value in {"content_type": PROTOBUF, **headers}.items()
            }
            link.request("GET" if body is None else "POST", path, body, headers)
            response = link.getresponse()
            response.data = response.read()
            return response
        finally:
            link.close()

    def grpc(self, body, signal=TRACES, credentials=None, **call):
        """The response's bytes, or the error."""
        address, options = f"127.0.0.1:{self.grpc_port}", [("grpc.enable_http_proxy", False)]
        channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )
        with channel:
            try:
                return channel.unary_unary(f"/{signal.service}/Export")(body, timeout=60, **call)
            except grpc.RpcError as error:
                return error


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
