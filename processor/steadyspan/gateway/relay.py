"""One request's way through the gateway: admitted, read, unpacked, annotated, sent on and answered."""

import asyncio
import hmac
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError

from steadyspan.dialects.logs import events
from steadyspan.gateway.annotator import Annotator
from steadyspan.gateway.exporter import Exporter
from steadyspan.gateway.log import warn
from steadyspan.gateway.protocol import LOGS, TRACES, ExportError, Reason, Signal
from steadyspan.gateway.workers import annotating, repack
from steadyspan.inputs.convert import to_protobuf
from steadyspan.inputs.files import ENCODINGS, unpack
from steadyspan.inputs.raw import BadRequest
from steadyspan.kernels.wire import TooManyError, WireError

T = TypeVar("T")

MAX_REQUESTS = 256  # In flight at once.
ROOM = 4  # Together they may be this many times as large as the largest.
_BODY_SECONDS = 30
_SLOW_SECONDS = 0.25  # A body that takes longer gives way when another request needs its room.
_RETRY_SECONDS = 1


class Relay:
    """Used on one event loop. Requests are annotated one at a time, and slow ones on a thread."""

    def __init__(
        self,
        annotator: Annotator,
        exporter: Exporter,
        max_bytes: int,
        token: str | None,
        forwarded_headers: Collection[str] = (),
    ) -> None:
        self.annotator, self.exporter, self.max_bytes = annotator, exporter, max_bytes
        self.draining = False
        self.requests_in_flight = self.bytes_in_flight = 0
        self.outcomes = Counter[tuple[str, str]]()  # Requests by signal and outcome.
        self.reading: dict[Request, asyncio.Timeout] = {}  # Those whose body is on its way, oldest first.
        self._token, self._forwarded_headers = token, forwarded_headers
        self._full_until = 0.0

    @property
    def is_full(self) -> bool:
        """Whether a request has just been turned away for lack of room."""
        return time.monotonic() < self._full_until

    @contextmanager
    def admit(self, signal: Signal, headers: Iterable[tuple[str, str]]) -> Iterator["Request"]:
        """Take a request in, before its body is read. Any failure in the block becomes an ExportError."""
        request, outcome = Request(self, signal), "cancelled"
        self.requests_in_flight += 1
        try:
            self._check(request, {name.lower(): value for name, value in headers})
            yield request
            outcome = "accepted"
        except ExportError as error:
            outcome = error.reason.name.lower()
            warn(f"{signal.name} {outcome}", "refused a request: %s", error)
            raise
        except Exception as error:
            outcome = "unavailable"
            warn("internal", "could not handle a request", failure=error)
            raise ExportError(Reason.UNAVAILABLE, "steadyspan could not handle the request") from None
        finally:
            self.requests_in_flight -= 1
            self.bytes_in_flight -= request.size
            self.outcomes[signal.name, outcome] += 1

    def is_authorised(self, authorization: str) -> bool:
        if not self._token:
            return True
        scheme, _, token = authorization.partition(" ")
        given = token.strip().encode(errors="replace")
        return scheme.lower() == "bearer" and hmac.compare_digest(given, self._token.encode())

    def _check(self, request: "Request", headers: dict[str, str]) -> None:
        if not self.is_authorised(headers.get("authorization", "")):
            raise ExportError(Reason.UNAUTHENTICATED, "steadyspan needs its bearer token")
        if self.draining:
            raise ExportError(Reason.UNAVAILABLE, "steadyspan is shutting down", _RETRY_SECONDS)
        request.headers = {name: headers[name] for name in self._forwarded_headers if name in headers}
        for name, value in request.headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ExportError(Reason.INVALID, f"the header {name} is not printable ASCII")
        if self.requests_in_flight > MAX_REQUESTS:
            self.make_room(self.reading, f"{MAX_REQUESTS} requests")

    def make_room(self, among: Iterable["Request"], too_many: str) -> None:
        """Cut off the first of these senders if it is slow. Otherwise, refuse the newcomer."""
        now, oldest = time.monotonic(), next(iter(among), None)
        if not oldest or now - oldest.admitted < _SLOW_SECONDS:
            self._full_until = now + _RETRY_SECONDS
            raise ExportError(Reason.UNAVAILABLE, f"steadyspan has {too_many} in flight", _RETRY_SECONDS)
        oldest.resize(0)
        if not (deadline := self.reading.pop(oldest)).expired():
            deadline.reschedule(0)


class Request:
    """An admitted request. The bytes that have come count against the relay's room until it is answered."""

    def __init__(self, relay: Relay, signal: Signal) -> None:
        self._relay, self._signal = relay, signal
        self.admitted = time.monotonic()
        self.size = 0
        self.headers: dict[str, str] = {}  # Those to send on.

    def check_size(self, size: int) -> None:
        if size > self._relay.max_bytes:
            raise ExportError(
                Reason.TOO_LARGE, f"the request is over {self._relay.max_bytes:,} bytes, unpacked"
            )

    def resize(self, size: int) -> None:
        relay = self._relay
        self.check_size(size)
        while relay.bytes_in_flight + size - self.size > ROOM * relay.max_bytes:
            relay.make_room((one for one in relay.reading if one.size and one is not self), "too many bytes")
        relay.bytes_in_flight += size - self.size
        self.size = size

    async def read(self, body: Awaitable[T]) -> T:
        """Wait for the body, until its time is up or its room is needed."""
        try:
            async with asyncio.timeout(_BODY_SECONDS) as deadline:
                self._relay.reading[self] = deadline
                return await body
        except (TimeoutError, ConnectionError):
            raise ExportError(Reason.UNAVAILABLE, "the body broke off, or came too slowly") from None
        finally:
            self._relay.reading.pop(self, None)

    async def forward(self, body: bytes, encoding: str, *, is_json: bool = False) -> Any:
        """The backend's response."""
        relay, signal = self._relay, self._signal
        send = partial(relay.exporter.send, signal, headers=self.headers)
        self.resize(len(body))
        try:
            if encoding in ENCODINGS:
                body = await repack(unpack, body, encoding, relay.max_bytes + 1)
                self.resize(len(body))
            elif encoding not in ("", "identity"):
                allowed = " or ".join(ENCODINGS)
                raise ExportError(Reason.UNSUPPORTED, f"the content encoding must be {allowed}, or none")
            if is_json and body:
                body = await repack(to_protobuf, body, signal.request)
            if not body:
                return signal.response()
            if signal is TRACES:
                return await send(await self._annotated(body), original=body)
            Empty.FromString(body)  # Checks only the outer layer. The backend checks the rest.
            if signal is LOGS and any(name.encode() in body for name in events()):
                await self._in_turn(relay.annotator.take_logs, body)
            return await send(body)
        except TooManyError as error:
            raise ExportError(Reason.TOO_LARGE, str(error)) from None
        except (WireError, BadRequest) as error:
            raise ExportError(Reason.INVALID, str(error)) from None
        except DecodeError:
            raise ExportError(Reason.INVALID, f"the body is not OTLP {signal.name} in protobuf") from None

    async def _annotated(self, body: bytes) -> bytes:
        try:
            return await self._in_turn(self._relay.annotator.annotate, body)
        except TooManyError as error:  # To refuse the request would lose its spans.
            warn("too many", "passed a request on without attributes, as %s: send smaller batches", error)
            return body

    async def _in_turn(self, work: Callable[[bytes], T], body: bytes) -> T:
        if not annotating.jobs and self._relay.annotator.is_quick(
            body
        ):  # A thread would cost more than the work.
            return work(body)
        return await annotating.run(work, body)
