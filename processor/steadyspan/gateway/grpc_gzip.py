"""A gRPC call with gzip. grpcio can only compress with zlib's default level, ten times as slowly as this."""

import asyncio
import base64
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

from grpc import StatusCode
from grpc.aio import AioRpcError, Metadata

from steadyspan.gateway.http2 import Http2, Reply
from steadyspan.gateway.protocol import STATUS_DETAILS
from steadyspan.gateway.workers import compressed
from steadyspan.inputs.files import unpack
from steadyspan.inputs.raw import BadRequest

_HEADERS = {"te": "trailers", "content-type": "application/grpc", "grpc-encoding": "gzip"}
_IS_COMPRESSED, _PREFIX_BYTES = b"\1", 5  # A message starts with that flag and its length.
_CODES = {str(code.value[0]): code for code in StatusCode}
# For an answer from something that is not a gRPC server, such as a proxy.
_CODES_OF_HTTP = {
    **dict.fromkeys(("200", "429", "502", "503", "504"), StatusCode.UNAVAILABLE),
    "400": StatusCode.INTERNAL,
    "401": StatusCode.UNAUTHENTICATED,
    "403": StatusCode.PERMISSION_DENIED,
    "404": StatusCode.UNIMPLEMENTED,
    "413": StatusCode.RESOURCE_EXHAUSTED,
}


async def call(
    link: Http2, method: str, request: bytes, *, timeout: float, metadata: Iterable[tuple[str, str]]
) -> bytes:
    """As one of grpcio's own: gives the response, or raises AioRpcError."""
    message = await compressed(request)
    headers = {**dict(metadata), **_HEADERS, "grpc-timeout": f"{round(timeout * 1000)}m"}
    try:
        async with asyncio.timeout(timeout):
            reply = await link.post(method, headers, _IS_COMPRESSED + len(message).to_bytes(4) + message)
    except TimeoutError:
        raise _error(StatusCode.DEADLINE_EXCEEDED, "no answer in time") from None
    except OSError as error:
        raise _error(StatusCode.UNAVAILABLE, str(error)) from None
    _check(reply)
    response = bytes(reply.body[_PREFIX_BYTES:])
    try:
        return (
            unpack(response, "gzip", link.max_reply_bytes) if reply.body[:1] == _IS_COMPRESSED else response
        )
    except BadRequest:  # The status has shown that the request was taken.
        return b""


def _check(reply: Reply) -> None:
    headers, details = reply.headers, Metadata()
    if "grpc-status" not in headers:
        status = headers.get(":status", "")
        raise _error(_CODES_OF_HTTP.get(status, StatusCode.UNKNOWN), f"HTTP {status} without a gRPC status")
    if (code := _CODES.get(headers["grpc-status"], StatusCode.UNKNOWN)) is not StatusCode.OK:
        with suppress(KeyError, ValueError):
            details[STATUS_DETAILS] = base64.b64decode(headers[STATUS_DETAILS] + "==")  # It comes unpadded.
        raise _error(code, unquote(headers.get("grpc-message", "")), details)


def _error(code: StatusCode, message: str, trailers: Metadata | None = None) -> AioRpcError:
    return AioRpcError(code, Metadata(), trailers or Metadata(), message)
