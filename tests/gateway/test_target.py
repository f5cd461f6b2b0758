"""What flags and variables make of the export target. Nothing is connected to."""

import os

import pytest

from steadyspan.gateway import log
from steadyspan.gateway.protocol import TRACES
from steadyspan.gateway.target import Export, target_for


@pytest.fixture
def target(monkeypatch):
    def made(url="localhost:4317", **variables):
        environment = {f"OTEL_EXPORTER_OTLP_{name}": value for name, value in variables.items()}
        with monkeypatch.context() as patch:
            patch.setattr(os, "environ", environment)
            patch.setattr(log, "_last", {})
            return target_for(TRACES, Export(url))

    return made


@pytest.mark.parametrize(
    ("url", "variables", "scheme"),
    [
        ("backend.example:4317", {}, "https"),
        ("192.0.2.1:4318", {}, "https"),
        ("localhost.example:4318/?next=http://x", {}, "https"),
        ("backend.example:4317", {"INSECURE": "TRUE"}, "http"),
        ("backend.example:4317", {"INSECURE": "true", "TRACES_INSECURE": "false"}, "https"),
        ("http://backend.example:4317", {}, "http"),
        ("https://backend.example:4317", {"INSECURE": "true"}, "https"),
        ("localhost:4317", {}, "http"),
        ("127.0.0.2:4317", {}, "http"),
        ("[::1]:4317", {}, "http"),
        ("localhost:4317", {"INSECURE": "false"}, "https"),
        ("localhost:4317", {"CERTIFICATE": "ca.pem"}, "https"),
    ],
)
def test_an_address_without_a_scheme_uses_tls_unless_it_is_local(target, url, variables, scheme):
    assert target(url, **variables).url.scheme == scheme


@pytest.mark.parametrize(
    ("text", "seconds", "warns"),
    [
        ("", 10, False),
        ("2500", 2.5, False),
        ("2500.0", 2.5, False),
        ("1e4", 10, False),
        ("50ms", 0.05, False),
        ("5s", 5, False),
        ("2 m", 120, False),
        ("0", 3600, False),
        ("inf", 3600, False),
        ("30", 30, True),
        ("0.5", 0.5, True),
    ],
)
def test_timeouts_are_spelt_as_in_any_sdk(target, caplog, text, seconds, warns):
    assert target(TIMEOUT=text).timeout_seconds == pytest.approx(seconds)
    assert ("as seconds" in caplog.text) == warns
