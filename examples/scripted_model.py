"""A model server on loopback that plays a script, so that real frameworks run with no key.

    with ScriptedModel([Reply("Let me look.", {"search": {"query": "x"}}), Reply("Done.")]) as model:
        ...  # OPENAI_BASE_URL and ANTHROPIC_BASE_URL now point at it.

Importing this module turns off the frameworks' own calls home, so import it before them.
"""

import json
import os
import threading
import uuid
from collections.abc import Callable, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

os.environ.update(
    DO_NOT_TRACK="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    LANGSMITH_TRACING="false",
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_TRACKING="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    ANONYMIZED_TELEMETRY="false",
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_EC2_METADATA_DISABLED="true",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    MLFLOW_DISABLE_TELEMETRY="true",
    NO_GCE_CHECK="true",
)

Json = dict[str, Any]


class Reply(NamedTuple):
    """What the model says, and the arguments of each tool that it calls."""

    text: str
    calls: dict[str, Json] = {}  # noqa: RUF012 (never changed)


class ScriptedModel(ThreadingHTTPServer):
    """Gives each reply in turn and then repeats the last, or what a function of the request returns.

    It counts four characters as a token, and keeps the totals and every request.
    """

    def __init__(self, script: Sequence[Reply] | Callable[[Json], Reply]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[Json] = []
        self.input_tokens = self.output_tokens = 0
        self._script = script
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        os.environ.update(OPENAI_BASE_URL=self.url, OPENAI_API_KEY="unused")
        os.environ.update(ANTHROPIC_BASE_URL=self.url.removesuffix("/v1"), ANTHROPIC_API_KEY="unused")
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, path: str, request: Json) -> Json:
        """The body of the response, for Chat Completions, the Responses API or Anthropic's Messages."""
        with self._lock:
            script, turn = self._script, len(self.requests)
            self.requests.append(request)
            reply = script(request) if callable(script) else script[min(turn, len(script) - 1)]
            read, written = len(json.dumps(request)) // 4, len(json.dumps(reply)) // 4
            self.input_tokens += read
            self.output_tokens += written
        calls = [{"name": name, "arguments": json.dumps(values)} for name, values in reply.calls.items()]
        body = _response if path.endswith("/responses") else _message if "/messages" in path else _completion
        return {"id": _new_id("reply"), "model": request["model"], **body(reply.text, calls, read, written)}


def discard_exports() -> str:
    """An OTLP endpoint that keeps nothing, for a library that must export somewhere."""
    server = ScriptedModel([])
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"{server.url}/traces"


def _completion(text: str, calls: list[Json], read: int, written: int) -> Json:
    message: Json = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [{"id": _new_id("call"), "type": "function", "function": c} for c in calls]
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }


def _response(text: str, calls: list[Json], read: int, written: int) -> Json:
    content = [{"type": "output_text", "text": text, "annotations": []}]
    output = [{"type": "message", "role": "assistant", "content": content}]
    output += [{"type": "function_call", "call_id": _new_id("call"), **call} for call in calls]
    return {
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": [{"id": _new_id("item"), "status": "completed", **item} for item in output],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        },
    }


def _message(text: str, calls: list[Json], read: int, written: int) -> Json:
    uses = [
        {
            "type": "tool_use",
            "id": _new_id("toolu"),
            "name": call["name"],
            "input": json.loads(call["arguments"]),
        }
        for call in calls
    ]
    return {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": text}, *uses],
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": read, "output_tokens": written},
    }


def _stream(completion: Json) -> str:
    """A chat completion as server-sent events: the whole reply, then the usage."""
    (choice,) = completion["choices"]
    delta = choice.pop("message")
    for index, call in enumerate(delta.get("tool_calls", ())):
        call["index"] = index
    chunk = completion | {"object": "chat.completion.chunk"}
    chunks = [chunk | {"choices": [choice | {"delta": delta}], "usage": None}, chunk | {"choices": []}]
    return "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])


def _new_id(kind: str) -> str:
    return f"{kind}_{uuid.uuid4().hex[:24]}"


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        received, body, streams = self.rfile.read(int(self.headers["Content-Length"])), b"", False
        if not self.path.endswith("/traces"):
            request = json.loads(received)
            answer, streams = self.server.answer(self.path, request), request.get("stream")
            body = (_stream(answer) if streams else json.dumps(answer)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        """Stay quiet."""
