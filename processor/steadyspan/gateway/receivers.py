"""Listens for OTLP over gRPC and HTTP. The HTTP port also has the health checks and the metrics."""

import asyncio
import math
import ssl
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import grpc
from aiohttp import web
from google.protobuf import json_format
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from steadyspan.gateway.protocol import PROTOBUF, SIGNALS, STATUS_DETAILS, ExportError, Reason, Signal
from steadyspan.gateway.relay import Relay, Request
from steadyspan.inputs.files import encoding_of
from steadyspan.settings import SettingsError

_JSON = "application/json"
_IDENTITY_AND_GZIP = 1 << grpc.Compression.NoCompression | 1 << grpc.Compression.Gzip


@dataclass(frozen=True)
class Tls:
    """Our certificate. With `client_ca`, senders must show one that it signed."""

    cert: Path
    key: Path
    client_ca: Path | None

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=self.client_ca)
            context.load_cert_chain(self.cert, self.key)
        except OSError as error:
            raise SettingsError(f"cannot use the certificate {self.cert} with {self.key}: {error}") from None
        context.verify_mode = ssl.CERT_REQUIRED if self.client_ca else ssl.CERT_NONE
        return context


async def listen_grpc(relay: Relay, host: str, port: int, tls: Tls | None) -> tuple[grpc.aio.Server, int]:
    """The started server and its port."""
    server = grpc.aio.server(
        options=[
            ("grpc.max_receive_message_length", relay.max_bytes),
            ("grpc.so_reuseport", False),  # Two replicas on one port would each see half of a run.
            # The relay unpacks gzip itself: faster, and never past the size limit.
            ("grpc.per_message_decompression", False),
            ("grpc.compression_enabled_algorithms_bitset", _IDENTITY_AND_GZIP),
        ]
    )
    for signal in SIGNALS:
        # On the wire a unary call is a stream of one. Read as a stream, it can be refused before its body.
        method: Any = grpc.stream_unary_rpc_method_handler(partial(_export_grpc, relay, signal))
        handler = grpc.method_handlers_generic_handler(signal.service, {"Export": method})
        server.add_generic_rpc_handlers([handler])
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        if tls:
            tls.context()  # gRPC does not say what is wrong with a certificate.
            pair = (tls.key.read_bytes(), tls.cert.read_bytes())
            roots = tls.client_ca.read_bytes() if tls.client_ca else None
            port = server.add_secure_port(address, grpc.ssl_server_credentials([pair], roots, bool(roots)))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise OSError(f"cannot listen for gRPC on {address}: is it in use?") from None
    await server.start()
    return server, port


async def _export_grpc(relay: Relay, signal: Signal, _: object, context: Any) -> bytes:
    try:
        with relay.admit(signal, context.invocation_metadata()) as request:
            body = await request.read(context.read())
            if not isinstance(body, bytes):  # gRPC has turned it away, or the sender has left.
                raise ExportError(Reason.TOO_LARGE, f"no message of up to {relay.max_bytes:,} bytes came")
            response = await request.forward(body, encoding_of(body))
    except ExportError as error:
        details = ((STATUS_DETAILS, error.status().SerializeToString()),)
        await context.abort(error.reason.grpc, str(error), details)
    return bytes(response.SerializeToString())


async def listen_http(relay: Relay, host: str, port: int, tls: Tls | None) -> tuple[web.AppRunner, int]:
    """The started server and its port."""

    async def healthy(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(_: web.Request) -> web.Response:
        state = "draining" if relay.draining else "full" if relay.is_full else "ok"
        return web.Response(text=f"{state}\n", status=200 if state == "ok" else 503)

    async def scrape(request: web.Request) -> web.Response:
        if not relay.is_authorised(request.headers.get("Authorization", "")):
            raise web.HTTPUnauthorized(headers={"WWW-Authenticate": "Bearer"})
        body = await asyncio.to_thread(generate_latest)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthy), web.get("/readyz", ready), web.get("/metrics", scrape)])
    app.add_routes(web.post(f"/v1/{signal.name}", partial(_export_http, relay, signal)) for signal in SIGNALS)
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port, ssl_context=tls.context() if tls else None).start()
    except OSError as error:
        await runner.cleanup()
        raise OSError(f"cannot listen for HTTP on {host}:{port}: {error.strerror}") from None
    return runner, runner.addresses[0][1]


async def _export_http(relay: Relay, signal: Signal, http: web.Request) -> web.Response:
    is_json = http.content_type == _JSON
    status, headers = 200, {}
    try:
        with relay.admit(signal, http.headers.items()) as request:
            if not is_json and http.content_type != PROTOBUF:
                raise ExportError(Reason.UNSUPPORTED, f"the content type must be {PROTOBUF} or {_JSON}")
            body = await request.read(_read(http, request))
            encoding = http.headers.get("Content-Encoding", "").strip().lower()
            reply = await request.forward(body, encoding, is_json=is_json)
    except ExportError as error:
        status, reply = error.reason.http, error.status()
        if error.delay_seconds:
            headers["Retry-After"] = str(math.ceil(error.delay_seconds))
        if error.reason is Reason.UNAUTHENTICATED:
            headers["WWW-Authenticate"] = "Bearer"
    body = json_format.MessageToJson(reply, indent=None).encode() if is_json else reply.SerializeToString()
    return web.Response(
        body=body, status=status, headers=headers, content_type=_JSON if is_json else PROTOBUF
    )


async def _read(http: web.Request, request: Request) -> bytes:
    request.check_size(http.content_length or 0)
    body = BytesIO()  # It hands over its bytes without a copy.
    try:
        async for chunk in http.content.iter_any():
            request.resize(body.tell() + len(chunk))
            body.write(chunk)
    except web.RequestPayloadError:
        raise ConnectionError from None
    return body.getvalue()
