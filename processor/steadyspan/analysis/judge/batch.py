"""OpenAI's Batch files: a request on each line, and a response to it on each line, in any order."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from steadyspan.analysis.judge.answers import Reply, reply_of
from steadyspan.analysis.judge.prompt import Request
from steadyspan.inputs.files import InputError
from steadyspan.output import replacing


class _Response(Struct):
    status_code: int = 200
    body: Any = None


class _Line(Struct):
    custom_id: str
    response: _Response | None
    error: Any = None


def write_requests(requests: Iterable[Request], path: Path) -> None:
    with replacing(path) as stream:
        for request in requests:
            line = {"custom_id": request.id, "method": "POST", "url": "/v1/chat/completions"}
            stream.write(msgspec.json.encode(line | {"body": request.body}) + b"\n")


def read_responses(paths: Iterable[Path]) -> dict[str, Reply]:
    """By request id. Of two for one request, the later stands, unless it has a problem."""
    replies: dict[str, Reply] = {}
    for path in paths:
        for number, line in enumerate(_lines(path), 1):
            if line.strip():
                request_id, reply = _read(line, f"{path}:{number}")
                if not (reply.problem and request_id in replies):
                    replies[request_id] = reply
    return replies


def _lines(path: Path) -> list[str]:
    data = path.read_bytes()
    try:
        return data.decode(json.detect_encoding(data)).split("\n")
    except UnicodeError:
        raise InputError(f"{path} is not text: give the output file of a batch, uncompressed") from None


def _read(text: str, place: str) -> tuple[str, Reply]:
    try:
        line = msgspec.convert(json.loads(text), _Line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: not a line of a batch's output: {error}") from None
    if line.response is None:
        return line.custom_id, Reply(problem="the batch did not run the request")
    if (status := line.response.status_code) != 200:
        return line.custom_id, Reply(problem=f"the server answered with status {status}")
    reply = reply_of(json.dumps(line.response.body).encode())
    return line.custom_id, reply or Reply(problem="the response was not a chat completion")
