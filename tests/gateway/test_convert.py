"""OTLP/JSON to protobuf and back, for text that was cut and requests that are large."""

import json

from gateway.otlp import pairs, request_of, span
from steadyspan.otlp.convert import to_json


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
