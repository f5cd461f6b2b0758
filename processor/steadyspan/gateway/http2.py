"""Posts over HTTP/2 and reads the trailers, which gRPC needs and the HTTP libraries drop."""

import asyncio
import ssl
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, cast

from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.exceptions import H2Error
from yarl import URL

_REUSE_SECONDS = 60  # Firewalls forget idle connections without a word, and a name's addresses change.
_NEXT_ADDRESS_SECONDS = 0.25  # So that one silent address does not use up every request's time.


class Reply(NamedTuple):
    headers: dict[str, str]  # With the trailers.
    body: bytearray


class Http2:
    """A connection carries one request at a time, so that a failure touches no other."""

    def __init__(self, url: URL, tls: ssl.SSLContext | None, max_reply_bytes: int) -> None:
        self._url, self._tls, self.max_reply_bytes = url, tls, max_reply_bytes
        self._idle: list[_Connection] = []
        if tls:
            tls.set_alpn_protocols(["h2"])

    async def post(self, path: str, headers: Mapping[str, str], body: bytes) -> Reply:
        """Raises OSError."""
        url, connection = self._url, await self._connection()
        place = {":scheme": url.scheme, ":authority": url.raw_authority, ":path": path}
        try:
            reply = await connection.request({":method": "POST", **place, **headers}, body)
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        return reply

    async def _connection(self) -> "_Connection":
        for connection in [one for one in self._idle if not one.is_usable]:
            self._idle.remove(connection)
            connection.close()
        if self._idle:
            return self._idle.pop()
        host, port = self._url.raw_host or "", self._url.port or 0
        make = partial(_Connection, self.max_reply_bytes)
        _, connection = await asyncio.get_running_loop().create_connection(
            make, host, port, ssl=self._tls, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS
        )
        return connection

    async def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _Finishing(H2Connection):
    """A server that says GOAWAY may still finish our request, but h2 would refuse all frames after that."""

    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[events.Event]]:
        event = events.ConnectionTerminated()
        event.last_stream_id = frame.last_stream_id
        return [], [event]


class _Connection(asyncio.Protocol):
    def __init__(self, max_reply_bytes: int) -> None:
        self._h2 = _Finishing(H2Configuration(header_encoding="latin-1"))
        self._max_reply_bytes, self._until = max_reply_bytes, time.monotonic() + _REUSE_SECONDS
        self._stream, self._unsent, self._reply = 0, memoryview(b""), Reply({}, bytearray())
        self._answered: asyncio.Future[Reply] | None = None

    @property
    def is_usable(self) -> bool:
        return not self._transport.is_closing() and time.monotonic() < self._until

    async def request(self, headers: Mapping[str, str], body: bytes) -> Reply:
        if self._transport.is_closing():
            raise ConnectionError("the connection was closed")
        self._answered = asyncio.get_running_loop().create_future()
        self._stream = self._h2.get_next_available_stream_id()
        self._unsent, self._reply = memoryview(body), Reply({}, bytearray())
        try:
            self._h2.send_headers(self._stream, headers.items())
        except H2Error:  # Its message may quote a header.
            raise ConnectionError("HTTP/2 does not allow one of the headers") from None
        self._send()
        return await self._answered

    def close(self, why: str = "the connection was closed") -> None:
        self._unsent = memoryview(b"")
        self._transport.abort()
        if self._answered and not self._answered.done():
            self._answered.set_exception(ConnectionError(why))

    def _send(self) -> None:
        """As much of the body as the server has room for."""
        h2 = self._h2
        while self._unsent and (room := h2.local_flow_control_window(self._stream)) > 0:
            size = min(room, h2.max_outbound_frame_size)
            part, self._unsent = self._unsent[:size], self._unsent[size:]
            h2.send_data(self._stream, part, end_stream=not self._unsent)
        if not self._transport.is_closing():
            self._transport.write(h2.data_to_send())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._h2.initiate_connection()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def data_received(self, data: bytes) -> None:
        try:
            for event in self._h2.receive_data(data):
                self._take(event)
            self._send()
        except H2Error:
            self.close("the answer broke off, or is not HTTP/2")

    def _take(self, event: events.Event) -> None:
        match event:
            case events.ResponseReceived() | events.TrailersReceived():
                self._reply.headers.update(cast(list[tuple[str, str]], event.headers))
            case events.DataReceived():
                self._reply.body.extend(event.data)
                self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
                if len(self._reply.body) > self._max_reply_bytes:
                    self.close("the answer is too long")
            case events.StreamEnded() if self._answered and not self._answered.done():
                self._answered.set_result(self._reply)
                if self._unsent or not self.is_usable:  # A server may answer without reading it all.
                    self.close()
            case events.ConnectionTerminated() if self._stream <= (event.last_stream_id or 0):
                self._until = 0
            case events.StreamReset() | events.ConnectionTerminated():
                self.close("the server broke off the request")
