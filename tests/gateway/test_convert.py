"""OTLP/JSON to protobuf and back, for text that was cut and requests that are large."""

import json
import tracemalloc

import pytest

from gateway.otlp import pairs, request_of, span, spans_in
from steadyspan.inputs.convert import to_json, to_protobuf
from steadyspan.inputs.raw import BadRequest
from steadyspan.kernels.wire import TooManyError

MIB = 1 << 20


def with_text(text):
    one = span(1, 2, name=text, attributes={text: [text, {text: b"\xff"}]})
    one.events.add(name=text, attributes=pairs({"k": text}))
    one.links.add(trace_state=text)
    one.status.message = text
    return request_of([one], service=text, scope=text)


def test_protobuf_text_that_is_cut_inside_a_character_is_read():
    cut = with_text("é!!").replace(b"!!", "€".encode()[:2])
    assert json.loads(to_json(cut)) == json.loads(to_json(with_text("é\ufffd")))
    assert '"name":"é\ufffd"' in to_json(cut).decode()


@pytest.mark.parametrize("padding", [0, MIB])
@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (rb"a\ud83d", "a\ufffd"),
        (rb"\uDE00a\ud83d\ude00", "\ufffda😀"),
        (rb"\\ud83d\ude00", "\\ud83d\ufffd"),
        (b"a" + "😀".encode()[:3], "a\ufffd"),
    ],
)
def test_json_text_that_is_cut_inside_a_character_gets_a_replacement_character(written, meant, padding):
    request = to_json(with_text("TEXT")).replace(b"TEXT", written + b"." * padding)
    assert to_protobuf(request) == with_text(meant + "." * padding)


def around(spans):
    return b'{"unknown":[1],"resourceSpans":[{"resource":null,"scopeSpans":[{"spans":[%b]}]}]}' % spans


def test_a_large_request_is_converted_in_little_memory():
    made = [span(1, number, attributes={"k": [1] * 20}) for number in range(1, 8000)]
    request = to_json(request_of(made))
    tracemalloc.start()
    converted = to_protobuf(request)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (converted == request_of(made), len(request) > 3 * MIB, peak < len(request)) == (True, True, True)
    assert len(spans_in(to_protobuf(around(b'{"name":"%b"},{}' % (b"x" * MIB))))) == 2


@pytest.mark.parametrize(
    ("spans", "error", "cause"),
    [
        (lambda: b"{}," * MIB + b"{}", TooManyError, "1,000,000 JSON objects"),
        (lambda: b",".join([b'{"events":[%b{}]}' % (b"{}," * 999)] * 1000), TooManyError, "JSON objects"),
        (lambda: b'{"name":[%b[]]}' % (b"[]," * MIB), TooManyError, "`name`"),
        (lambda: b"0," * MIB + b"0", BadRequest, "not OTLP/JSON"),
        (lambda: b'{"status":"%b"}' % (b"x" * MIB), BadRequest, "wrong type"),
        (lambda: b'{"name":"%b"' % (b"x" * MIB), BadRequest, "not valid JSON"),
    ],
)
def test_a_large_request_that_is_absurd_is_refused_with_its_cause(spans, error, cause):
    with pytest.raises(error, match=cause):
        to_protobuf(around(spans()))


def test_braces_in_text_do_not_count_as_objects():
    request = request_of([span(1, 2, name='"{}\\' * MIB)])
    assert to_protobuf(to_json(request)) == request
