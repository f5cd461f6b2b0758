"""Records requests and sends them on. Nothing is queued or retried: a failure goes back to the sender."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import aiohttp
import grpc
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from grpc import StatusCode

from steadyspan.gateway import grpc_gzip
from steadyspan.gateway.http2 import Http2
from steadyspan.gateway.protocol import (
    METRICS,
    PROTOBUF,
    STATUS_DETAILS,
    TRACES,
    ExportError,
    Reason,
    Signal,
    retry_delay,
)
from steadyspan.gateway.recent import Recent
from steadyspan.gateway.recording import Recording
from steadyspan.gateway.split import send_within_limit
from steadyspan.gateway.target import Target
from steadyspan.gateway.workers import compressed

_MAX_REPLY_BYTES = 4 << 20
_MAX_QUOTED = 300
_MAX_UNSENT = 10_000
_MARKUP = re.compile(rb"[\s\xef\xbb\xbf]*<[!?a-zA-Z]")
# Flask and Express label any string as text/html, and Go as text/plain. So a reply that is labelled as text
# may still confirm delivery: by being empty, a word such as "OK", a JSON object or an OTLP partial success.
_CONFIRMATION = re.compile(
    rb"(?is)[\0-/]*+(ok|success|accepted|received|created|)[\0-/]*|\s*\{.*|\n.{1,2}[\x08\x12].*"
)

# Beyond what OTLP calls retryable, a backend that turns down our credentials is retryable here.
# The fault is in our settings, not in the data, which should wait in the sender's queue.
_HTTP_REASONS = {
    **dict.fromkeys((301, 302, 303, 307, 308, 401, 403, 408, 502, 503, 504), Reason.UNAVAILABLE),
    400: Reason.INVALID,
    404: Reason.UNIMPLEMENTED,
    413: Reason.TOO_LARGE,
    429: Reason.THROTTLED,
}
_GRPC_REASONS = {
    StatusCode.CANCELLED: Reason.UNAVAILABLE,
    StatusCode.DEADLINE_EXCEEDED: Reason.UNAVAILABLE,
    StatusCode.ABORTED: Reason.UNAVAILABLE,
    StatusCode.OUT_OF_RANGE: Reason.UNAVAILABLE,
    StatusCode.UNAVAILABLE: Reason.UNAVAILABLE,
    StatusCode.DATA_LOSS: Reason.UNAVAILABLE,
    StatusCode.UNAUTHENTICATED: Reason.UNAVAILABLE,
    StatusCode.PERMISSION_DENIED: Reason.UNAVAILABLE,
    StatusCode.INVALID_ARGUMENT: Reason.INVALID,
    StatusCode.UNIMPLEMENTED: Reason.UNIMPLEMENTED,
    StatusCode.RESOURCE_EXHAUSTED: Reason.TOO_LARGE,
}


class Exporter:
    """Make it, use it and close it on one event loop."""

    def __init__(self, targets: Mapping[Signal, Target], recording: Recording | None = None) -> None:
        self._targets, self._recording = targets, recording
        self._unsent = Recent[bool](_MAX_UNSENT)  # Requests that are in the file, and will come again.
        self._senders: dict[Signal, _GrpcSender | _HttpSender] = {
            signal: _GrpcSender(signal, target) if target.grpc else _HttpSender(target)
            for signal, target in targets.items()
        }

    async def send(
        self, signal: Signal, request: bytes, headers: Mapping[str, str] = {}, original: bytes | None = None
    ) -> Any:
        """The backend's response, which may report a partial success. Raises ExportError or BadRequest.

        `headers` take the place of the target's own of the same name. `original` is a trace request as it
        was before it was annotated.
        """
        recording = None if signal is METRICS else self._recording
        key = hash(request).to_bytes(8, signed=True) if recording else b""
        if recording and not self._unsent.get(key):
            await recording.add(request)
        if self._recording and signal not in self._senders:
            return signal.response()
        send = partial(self._send, signal, headers)
        try:
            return await (send_within_limit(send, original, request) if original else send(request))
        except ExportError as error:
            if recording and error.reason.retryable:
                self._unsent.add({key: True}, 1)
            raise

    async def _send(self, signal: Signal, headers: Mapping[str, str], request: bytes) -> Any:
        if signal not in self._senders:
            raise ExportError(Reason.UNIMPLEMENTED, f"steadyspan has no export URL for {signal.name}")
        hide_secrets = self._targets[signal].without_secrets
        try:
            response = signal.response.FromString(await self._senders[signal].send(request, headers))
        except DecodeError:  # Some backends say "OK" or "{}".
            return signal.response()
        except ExportError as error:
            reason = error.reason
            if reason is Reason.UNIMPLEMENTED and signal is TRACES:
                reason = Reason.UNAVAILABLE  # Every backend takes traces, so our export URL is wrong.
            message = (
                f"the backend did not take the {signal.name}: {hide_secrets(str(error))[:_MAX_QUOTED]!a}"
            )
            raise ExportError(reason, message, error.delay_seconds if reason.retryable else None) from None
        response.DiscardUnknownFields()  # They could repeat a secret too.
        if message := response.partial_success.error_message:
            response.partial_success.error_message = hide_secrets(message)
        return response

    async def close(self) -> None:
        for sender in self._senders.values():
            await sender.close()


def _channel(target: Target) -> grpc.aio.Channel:
    address = f"{target.url.host_subcomponent}:{target.url.port}"
    options = [
        ("grpc.max_receive_message_length", _MAX_REPLY_BYTES),
        ("grpc.enable_http_proxy", False),
        ("grpc.enable_retries", False),
        # The default wait between attempts to connect grows to two minutes, and requests fail meanwhile.
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 1000),
    ]
    if target.url.scheme != "https":
        return grpc.aio.insecure_channel(address, options)
    files = (path.read_bytes() if path else None for path in (target.ca, target.key, target.cert))
    return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(*files), options)


class _GrpcSender:
    def __init__(self, signal: Signal, target: Target) -> None:
        self._target, method = target, f"/{signal.service}/Export"
        roots = os.environ.get("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH")  # grpcio reads this for itself.
        if roots and target.gzip and not target.ca:
            target = replace(target, ca=Path(roots))
        # This checks the certificates too. grpcio would find a bad one only when it connects.
        tls = target.tls() if target.url.scheme == "https" else None
        link: Any = Http2(target.url, tls, _MAX_REPLY_BYTES) if target.gzip else _channel(target)
        self._link = link
        self._export: Any = partial(grpc_gzip.call, link, method) if target.gzip else link.unary_unary(method)

    async def send(self, request: bytes, headers: Mapping[str, str]) -> bytes:
        target = self._target
        metadata = tuple({**target.headers, **headers}.items())
        try:
            reply: bytes = await self._export(request, timeout=target.timeout_seconds, metadata=metadata)
        except grpc.aio.AioRpcError as error:
            details = (error.trailing_metadata() or grpc.aio.Metadata()).get(STATUS_DETAILS)
            delay = retry_delay(details) if isinstance(details, bytes) else None
            reason = _GRPC_REASONS.get(error.code(), Reason.FAILED)
            if reason is Reason.TOO_LARGE and delay is not None:
                reason = Reason.THROTTLED
            raise ExportError(reason, f"{error.code().name} {error.details()}", delay) from None
        return reply

    async def close(self) -> None:
        await self._link.close()


class _HttpSender:
    def __init__(self, target: Target) -> None:
        self._target = target
        encoding = {"content-encoding": "gzip"} if target.gzip else {}
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=target.tls() if target.url.scheme == "https" else True),
            headers={**target.headers, "content-type": PROTOBUF, **encoding},
            timeout=aiohttp.ClientTimeout(total=target.timeout_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def send(self, request: bytes, headers: Mapping[str, str]) -> bytes:
        target = self._target
        if target.gzip:
            request = await compressed(request)
        body = aiohttp.BytesIOPayload(BytesIO(request))  # aiohttp warns about plain bytes over 1 MiB.
        reply, post = b"", self._session.post
        try:
            async with post(target.url, data=body, headers=headers, allow_redirects=False) as response:
                while len(reply) < _MAX_REPLY_BYTES and (chunk := await response.content.readany()):
                    reply += chunk
        except TimeoutError:
            raise ExportError(Reason.UNAVAILABLE, "no answer in time") from None
        except aiohttp.ClientConnectorError as error:
            raise ExportError(Reason.UNAVAILABLE, str(error)) from None
        except aiohttp.ClientError as error:  # Its message may quote the whole URL.
            said = f"the answer broke off, or is not HTTP ({type(error).__name__})"
            raise ExportError(Reason.UNAVAILABLE, said) from None
        said = f"HTTP {response.status}"
        if 200 <= response.status < 300:
            if _MARKUP.match(reply) or (
                "text/" in response.content_type and not _CONFIRMATION.fullmatch(reply)
            ):
                said += " with a web page or other text: the export URL is not an OTLP endpoint"
                raise ExportError(Reason.UNIMPLEMENTED, said)
            return reply
        with suppress(DecodeError):
            said = f"{said} {Status.FromString(reply).message}".strip()
        reason = _HTTP_REASONS.get(response.status, Reason.FAILED)
        raise ExportError(reason, said, retry_seconds(response.headers.get("Retry-After", "")))

    async def close(self) -> None:
        await self._session.close()


def retry_seconds(retry_after: str) -> float | None:
    try:
        if retry_after.isdigit():
            return int(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
