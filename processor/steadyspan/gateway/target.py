"""Where one signal is sent: flags first, then the standard OTEL_EXPORTER_OTLP_* variables."""

import ipaddress
import os
import re
import ssl
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from yarl import URL

from steadyspan.gateway.log import warn
from steadyspan.gateway.protocol import Signal
from steadyspan.settings import SettingsError

_HEADER = re.compile(r"\s*([\w.-]+)\s*=\s*([ -~]*?)\s*", re.ASCII)
_SCHEME = re.compile(r"\w+://")
_DURATION = re.compile(r"\+?(inf(?:inity)?|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *(ns|us|ms|s|m|h|d|)")
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_SHORTEST_SECRET = 8  # Shorter parts of a URL or header, such as "v1" and "Bearer", are ordinary words.
_MAX_TIMEOUT_SECONDS = 3600
TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class Export:
    """The export flags. None leaves the choice to the environment."""

    url: str | None = None
    protocol: str | None = None
    headers: Sequence[str] = ()
    compression: str | None = None
    timeout_seconds: float | None = None
    ca: Path | None = None
    cert: Path | None = None
    key: Path | None = None


@dataclass(frozen=True)
class Target:
    url: URL
    grpc: bool
    headers: Mapping[str, str]
    gzip: bool
    timeout_seconds: float
    ca: Path | None
    cert: Path | None
    key: Path | None

    def tls(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca)
            if self.cert:
                context.load_cert_chain(self.cert, self.key)
        except OSError as error:
            files = ", ".join(str(path) for path in (self.ca, self.cert, self.key) if path)
            raise SettingsError(f"cannot use the export certificates ({files}): {error}") from None
        return context

    def without_secrets(self, text: str) -> str:
        """A message from the backend, with `***` for any key from our URL or headers that it repeats."""
        url = self.url
        words = " ".join(self.headers.values()).split()
        parts = {*url.parts, *url.raw_parts, *url.query.values(), *words}
        secrets = {part for part in parts if len(part) >= _SHORTEST_SECRET}
        for secret in sorted(secrets | {url.query_string, url.raw_query_string}, key=len, reverse=True):
            text = text.replace(secret, "***") if secret else text
        return text


def target_for(signal: Signal, flags: Export, skip: Callable[[URL], bool] = lambda _: False) -> Target | None:
    """None if nothing says where this signal goes, or its URL is one to `skip`. Raises SettingsError."""

    def own(name: str) -> str:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.name.upper()}_{name}", "").strip()

    def variable(name: str) -> str:
        return own(name) or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip()

    def choice(name: str, given: str | None, *allowed: str) -> str:
        value = (given or variable(name)).lower()
        if value and value not in allowed:
            raise SettingsError(f"OTEL_EXPORTER_OTLP_{name} is {value!r}: use {' or '.join(allowed)}")
        return value

    def file(name: str, given: Path | None) -> Path | None:
        return given or (Path(variable(name)) if variable(name) else None)

    address = flags.url or variable("ENDPOINT")
    if not address:
        return None
    ca, cert = file("CERTIFICATE", flags.ca), file("CLIENT_CERTIFICATE", flags.cert)
    key = file("CLIENT_KEY", flags.key)
    if bool(cert) != bool(key):
        raise SettingsError("a client certificate and its key must be given together")

    if not _SCHEME.match(address):
        insecure = variable("INSECURE").lower()
        plain = insecure == "true" or (insecure != "false" and is_local(parse_url(f"http://{address}").host))
        address = f"{'http' if plain and not (ca or cert) else 'https'}://{address}"
    url = parse_url(address)
    if url.user or url.password:
        raise SettingsError("the export URL must not hold credentials: give them in a header")
    if skip(url):
        return None
    if (ca or cert) and url.scheme == "http":
        raise SettingsError(f"export certificates are set, but {url.origin()} is not https")
    protocol = choice("PROTOCOL", flags.protocol, "grpc", "http/protobuf")
    grpc = protocol == "grpc" if protocol else str(url.port).endswith("4317")
    if grpc:
        url = url.origin()
    elif flags.url or not own("ENDPOINT"):  # A signal's own variable is used as it is.
        base = url.path.rstrip("/").removesuffix("/v1/traces")
        url = url.with_path(f"{base}/v1/{signal.name}", keep_query=True)

    listed = [unquote(header) for header in variable("HEADERS").split(",") if header.strip()]
    headers = dict(map(_header, [*listed, *flags.headers]))
    gzip = choice("COMPRESSION", flags.compression, "gzip", "none") == "gzip"
    timeout = flags.timeout_seconds or _timeout(variable("TIMEOUT") or f"{TIMEOUT_SECONDS}s")
    return Target(url, grpc, headers, gzip, timeout, ca, cert, key)


def is_local(host: str | None) -> bool:
    """Whether a connection to this host stays on the machine."""
    try:
        address = ipaddress.ip_address(host or "")
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


def seconds_in(name: str, text: str) -> float:
    """A variable's duration, which is in milliseconds unless it has one of the Java SDK's units."""
    if not (match := _DURATION.fullmatch(text.lower())):
        raise SettingsError(f"{name} is {text!r}: use a number of milliseconds, or a unit as in 10s")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


def _timeout(text: str) -> float:
    name = "OTEL_EXPORTER_OTLP_TIMEOUT"
    seconds = seconds_in(name, text)
    if 0 < seconds < 0.1 and not text[-1].isalpha():  # The Python SDK reads this variable as seconds.
        seconds = float(text)
        warn(name, "%s is %s, too short for milliseconds: taking it as seconds. Add a unit.", name, text)
    return min(seconds or _MAX_TIMEOUT_SECONDS, _MAX_TIMEOUT_SECONDS)  # Zero asks for no limit.


def parse_url(address: str, what: str = "export") -> URL:
    try:
        url = URL(address)
    except ValueError:  # Not quoted, as it may hold a secret.
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise SettingsError(f"the {what} URL must look like http://HOST:PORT or https://HOST:PORT")
    return url


def _header(text: str) -> tuple[str, str]:
    if not (match := _HEADER.fullmatch(text)):  # Not quoted, as it may hold a secret.
        raise SettingsError("an export header is not NAME=VALUE in printable ASCII")
    return match[1].lower(), match[2]
