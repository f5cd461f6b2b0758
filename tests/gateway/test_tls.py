"""Mutual TLS on both sides of the hop."""

import datetime
import ipaddress
import ssl

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from gateway.otlp import request_of, span
from gateway.servers import Backend, Server
from steadyspan.gateway.receivers import Tls

pytestmark = pytest.mark.slow
REQUEST = request_of([span(1, 1)])


def identity(folder, name):
    """A certificate that is its own authority, and its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    here = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    signed = builder.add_extension(here, False).sign(key, hashes.SHA256())
    paths, pem = (folder / f"{name}.crt", folder / f"{name}.key"), serialization.Encoding.PEM
    paths[0].write_bytes(signed.public_bytes(pem))
    paths[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return paths


@pytest.mark.parametrize(
    ("protocol", "compression"), [("grpc", "none"), ("grpc", "gzip"), ("http/protobuf", "none")]
)
def test_only_known_peers_get_through(tmp_path, protocol, compression):
    sender, ours, theirs, stranger = (
        identity(tmp_path, name) for name in ("sender", "ours", "theirs", "other")
    )
    pair = (theirs[1].read_bytes(), theirs[0].read_bytes())
    backend = Backend(
        Tls(*theirs, ours[0]).context(), grpc.ssl_server_credentials([pair], ours[0].read_bytes(), True)
    )
    flags = [
        "--export",
        backend.urls[protocol],
        "--export-protocol",
        protocol,
        "--export-compression",
        compression,
    ]
    flags += ["--tls-cert", ours[0], "--tls-key", ours[1], "--tls-client-ca", sender[0]]
    shown = {
        "OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE": str(ours[0]),
        "OTEL_EXPORTER_OTLP_CLIENT_KEY": str(ours[1]),
    }

    def as_peer(*files):
        context = ssl.create_default_context(cafile=ours[0])
        if files:
            context.load_cert_chain(*files)
        return context, grpc.ssl_channel_credentials(*(path.read_bytes() for path in (ours[0], *files[::-1])))

    context, credentials = as_peer(*sender)
    try:
        with Server(*flags, "--export-ca", theirs[0], **shown) as server:
            assert server.http(REQUEST, tls=context).status == 200
            assert server.grpc(REQUEST, credentials=credentials) == b""
            for bad_context, bad_credentials in as_peer(), as_peer(*stranger), (None, None):
                with pytest.raises(OSError):
                    server.http(REQUEST, tls=bad_context)
                assert server.grpc(REQUEST, credentials=bad_credentials).code() == grpc.StatusCode.UNAVAILABLE
        with Server(*flags, "--export-ca", stranger[0], **shown) as server:
            assert server.http(REQUEST, tls=context).status == 503
        assert backend.bodies() == [REQUEST] * 2
        if protocol == "grpc":
            with Server(*flags, GRPC_DEFAULT_SSL_ROOTS_FILE_PATH=str(theirs[0]), **shown) as server:
                assert server.http(REQUEST, tls=context).status == 200
    finally:
        backend.close()
