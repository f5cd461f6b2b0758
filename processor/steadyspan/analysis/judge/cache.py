"""Replies that have been paid for, so that a job can stop and go on."""

import hashlib
from pathlib import Path

import msgspec

from steadyspan.analysis.judge.answers import Reply
from steadyspan.analysis.judge.prompt import Request
from steadyspan.output import replacing


class Cache:
    """A file for each request to one endpoint.

    A reply may quote the trace, and no state file may hold text. So it is masked with bytes that are derived
    from its request, which is not stored: only someone who has the trace can read it.
    """

    def __init__(self, folder: Path, endpoint: str) -> None:
        self.folder, self._endpoint = folder, endpoint

    def get(self, request: Request) -> Reply | None:
        try:
            return msgspec.json.decode(self._masked(request, self._file(request).read_bytes()), type=Reply)
        except (FileNotFoundError, ValueError, msgspec.DecodeError):
            return None

    def put(self, request: Request, reply: Reply) -> None:
        with replacing(self._file(request)) as stream:
            stream.write(self._masked(request, msgspec.json.encode(reply)))

    def _derived(self, request: Request, purpose: str, size: int) -> bytes:
        return hashlib.shake_256(msgspec.json.encode([purpose, self._endpoint, request.body])).digest(size)

    def _file(self, request: Request) -> Path:
        return self.folder / self._derived(request, "name", 16).hex()

    def _masked(self, request: Request, data: bytes) -> bytes:
        return bytes(a ^ b for a, b in zip(data, self._derived(request, "mask", len(data)), strict=True))
