"""A scripted model: its answers, as Batch files and from a server on the loopback interface."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REASON = "It quoted 250 euros, but the fare was 205."
HANG, DROP = object(), object()


def answer(*steps, error_type="reasoning.hallucination", reason=REASON, failed=True):
    suspects = [{"reason": reason, "step": step, "error_type": error_type} for step in steps]
    return json.dumps({"failed": failed, "suspects": suspects})


def completion(content, finish_reason="stop", refusal=None, usage=(1000, 100)):
    message = {"role": "assistant", "content": content, "refusal": refusal}
    return {
        "object": "chat.completion",
        "model": "scripted",
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]},
    }


def error(status, message="no", code=None, **headers):
    return status, {"error": {"message": message, "code": code}}, {"Retry-After": "0", **headers}


def respond(path, requests, *contents):
    """Writes a Batch output file that answers each request with the next text."""
    lines = (
        {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": completion(content)}}
        for request, content in zip(requests, contents, strict=True)
    )
    path.write_text("".join(json.dumps(line | {"error": None}) + "\n" for line in lines))
    return path


class Server(ThreadingHTTPServer):
    """Plays `script` in order, and then `usual`. Each is a body, an `error`, HANG, DROP, or a function."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.usual, self.received = [], completion(answer(2, 1, 3)), []
        self.at_once = self.most_at_once = 0
        self.lock, self.closing = threading.Lock(), threading.Event()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.received.append({"path": self.path, "key": self.headers["Authorization"], **body})
            act = server.script.pop(0) if server.script else server.usual
            server.at_once += 1
            server.most_at_once = max(server.most_at_once, server.at_once)
        act = act(body) if callable(act) else act
        with server.lock:
            server.at_once -= 1
        if act is HANG:
            server.closing.wait()
        elif act is not DROP:
            status, sent, headers = act if isinstance(act, tuple) else (200, act, {})
            data = sent if isinstance(sent, bytes) else json.dumps(sent).encode()
            self.send_response(status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(data),
                **headers,
            }.items():
                self.send_header(name, str(value))
            with suppress(ConnectionError):
                self.end_headers()
                self.wfile.write(data)

    def log_message(self, *_):
        pass
