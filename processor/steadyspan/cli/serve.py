"""`steadyspan serve`."""

import logging
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from steadyspan.cli import options
from steadyspan.cli.options import EXISTING_FILE

if TYPE_CHECKING:
    from steadyspan.settings import Settings


def _address(_: click.Context, __: click.Parameter, text: str) -> tuple[str, int] | None:
    if text.lower() == "off":
        return None
    match = re.fullmatch(r"(?:(?:\[(.+)\]|([^:/]*)):)?([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise click.BadParameter(f"{text!r} is not HOST:PORT or `off`")
    return match[1] or match[2] or "127.0.0.1", int(match[3])


def _token(_: click.Context, __: click.Parameter, path: Path | None) -> str | None:
    text = path.read_text("utf-8-sig", "replace") if path else os.environ.get("STEADYSPAN_TOKEN")
    if text is not None and not re.fullmatch(r"\s*[!-~]+\s*", text):
        raise click.BadParameter("the token, here or in STEADYSPAN_TOKEN, must be one word of ASCII")
    return text and text.strip()


def _header_names(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> tuple[str, ...]:
    for name in names:
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise click.BadParameter("give a header's name alone, such as X-Scope-OrgID")
        if _CONNECTION_HEADERS.fullmatch(name):
            raise click.BadParameter(f"{name} belongs to one connection, and cannot be sent on")
    return tuple(name.lower() for name in names)


_CONNECTION_HEADERS = re.compile(
    r"(?i)content-.*|grpc-.*|.*-bin|accept-encoding|connection|expect|host|keep-alive|te|transfer-encoding|upgrade"
)
_LISTEN: dict[str, Any] = {"metavar": "HOST:PORT", "callback": _address, "show_default": True}
_MIB: dict[str, Any] = {"callback": lambda _, __, mib: mib << 20, "show_default": True, "metavar": "N"}


@click.command()
@click.option("--grpc", default="127.0.0.1:14317", help="Take OTLP/gRPC here, or `off`.", **_LISTEN)
@click.option("--http", default="127.0.0.1:14318", help="Take OTLP/HTTP here, or `off`.", **_LISTEN)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Add the spans and logs that pass to this file, which `report` reads.",
)
@click.option("--export", "url", metavar="URL", help="The backend. Default: $OTEL_EXPORTER_OTLP_ENDPOINT.")
@click.option(
    "--export-protocol",
    "protocol",
    type=click.Choice(["grpc", "http/protobuf"]),
    help="Default: grpc if the URL's port ends in 4317, else http/protobuf.",
)
@click.option("--export-header", "headers", metavar="NAME=VALUE", multiple=True, help="Repeatable.")
@click.option(
    "--forward-header",
    "forwarded_headers",
    metavar="NAME",
    multiple=True,
    callback=_header_names,
    help="Send this header on from each sender, such as a tenant id. Repeatable.",
)
@click.option(
    "--export-compression", "compression", type=click.Choice(["gzip", "none"]), help="Default: none."
)
@click.option(
    "--export-timeout",
    "timeout_seconds",
    type=click.FloatRange(0.001, 3600),
    metavar="SECONDS",
    help="Default: 10.",
)
@click.option("--export-ca", "ca", type=EXISTING_FILE, help="Trust this CA for the backend.")
@click.option("--export-cert", "cert", type=EXISTING_FILE, help="Show the backend this certificate.")
@click.option("--export-key", "key", type=EXISTING_FILE, help="Its private key.")
@click.option(
    "--webhook",
    metavar="URL",
    envvar="STEADYSPAN_WEBHOOK",
    help="Post each run's first alarm here, as Slack takes it. Default: $STEADYSPAN_WEBHOOK.",
)
@click.option("--tls-cert", type=EXISTING_FILE, help="Listen with TLS, and this certificate.")
@click.option("--tls-key", type=EXISTING_FILE, help="Its private key.")
@click.option("--tls-client-ca", type=EXISTING_FILE, help="Require a sender's certificate from this CA.")
@click.option(
    "--token-file",
    "token",
    type=EXISTING_FILE,
    callback=_token,
    help="Require the bearer token in this file. Default: $STEADYSPAN_TOKEN.",
)
@click.option(
    "--state-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Keep runs in flight here across a clean restart.",
)
@click.option(
    "--max-request-mib",
    "max_request_bytes",
    type=click.IntRange(1, 1024),
    default=64,
    help="The largest request, unpacked.",
    **_MIB,
)
@click.option(
    "--max-memory-mib",
    "--max-log-mib",
    "max_memory_bytes",
    type=click.IntRange(1),
    default=256,
    help="Room for all that is held of runs.",
    **_MIB,
)
@options.settings
def command(
    settings: "Settings",
    grpc: tuple[str, int] | None,
    http: tuple[str, int] | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    token: str | None,
    state_file: Path | None,
    max_request_bytes: int,
    max_memory_bytes: int,
    forwarded_headers: tuple[str, ...],
    output: Path | None,
    webhook: str | None,
    **export: Any,
) -> None:
    """Take OTLP in, add verdicts, and send it on or write it to a file.

    A request is answered once it is in the file and the backend has accepted it. The HTTP port also has
    /healthz, /readyz and /metrics.

    The token is needed for all but the two health checks. The --output file can be read, moved or removed at
    any time.

    Export flags win over the OTEL_EXPORTER_OTLP_ variables, such as ENDPOINT, PROTOCOL, HEADERS, COMPRESSION,
    TIMEOUT, CERTIFICATE, CLIENT_CERTIFICATE and CLIENT_KEY, and their forms for one signal, such as
    OTEL_EXPORTER_OTLP_LOGS_ENDPOINT. Proxy variables are not read. An address without a scheme uses TLS,
    unless it is this machine or INSECURE is true. TIMEOUT is in milliseconds or has a unit, but a bare number
    under 100 is taken as seconds, as the Python SDK takes it. Metrics are sent every
    OTEL_METRIC_EXPORT_INTERVAL.

    Give a webhook by its variable, as other users can see flags in `ps`.
    """
    from steadyspan.gateway.receivers import Tls
    from steadyspan.gateway.service import Options, serve
    from steadyspan.gateway.target import Export, parse_url

    tls = Tls(tls_cert, tls_key, tls_client_ca) if tls_cert and tls_key else None
    if not tls and (tls_cert or tls_key or tls_client_ca):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key.")
    if not grpc and not http:
        raise click.UsageError("--grpc and --http cannot both be off.")
    if token and "authorization" in forwarded_headers:
        raise click.UsageError("Authorization holds steadyspan's own token, and cannot be sent on.")
    logging.basicConfig(format="%(asctime)s %(name)s %(levelname)s %(message)s")
    logging.getLogger("steadyspan").setLevel(logging.INFO)
    hook = parse_url(webhook.strip(), "webhook") if webhook else None
    limits = (max_request_bytes, max_memory_bytes)
    serve(
        settings,
        Options(
            grpc, http, Export(**export), tls, token, state_file, *limits, forwarded_headers, output, hook
        ),
    )
