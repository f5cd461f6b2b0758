"""Replies that have been paid for, so that a job can stop and go on."""

import hashlib
import tempfile
from pathlib import Path

import msgspec

from steadyspan.analysis.judge.answers import CUT_OFF, Reply
from steadyspan.analysis.judge.prompt import Request
from steadyspan.inputs.files import InputError
from steadyspan.output import replacing


class Cache:
    """A file for each request to one endpoint.

    A reply may quote the trace, and no state file may hold text. So it is masked with bytes that are derived
    from its request, which is not stored: only someone who has the trace can read it.
    """

    def __init__(self, folder: Path, endpoint: str) -> None:
        self.folder, self._endpoint = folder, endpoint

    def prepare(self) -> None:
        """Fail now, and not once an answer has been paid for."""
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
        except OSError as error:
            raise InputError(
                f"cannot keep answers in {self.folder}: {error.strerror}. Name another folder with --cache."
            ) from None

    def get(self, request: Request) -> Reply | None:
        return self._read(self._key(request, is_whole=True)) or self._read(self._key(request, is_whole=False))

    def put(self, request: Request, reply: Reply) -> None:
        key = self._key(request, is_whole=reply.problem != CUT_OFF)
        with replacing(self._file(key)) as stream:
            stream.write(_masked(key, msgspec.json.encode(reply)))

    def _key(self, request: Request, is_whole: bool) -> bytes:
        """A higher limit on answers is worth paying for only where one was cut off."""
        body = request.body | {"max_completion_tokens": None} if is_whole else request.body
        return msgspec.json.encode([self._endpoint, body])

    def _read(self, key: bytes) -> Reply | None:
        try:
            return msgspec.json.decode(_masked(key, self._file(key).read_bytes()), type=Reply)
        except (FileNotFoundError, NotADirectoryError, ValueError, msgspec.DecodeError):
            return None

    def _file(self, key: bytes) -> Path:
        return self.folder / hashlib.shake_256(b"name" + key).hexdigest(16)


def _masked(key: bytes, data: bytes) -> bytes:
    mask = hashlib.shake_256(b"mask" + key).digest(len(data))
    return bytes(a ^ b for a, b in zip(data, mask, strict=True))
