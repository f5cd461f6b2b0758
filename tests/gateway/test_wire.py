"""The wire walker, against the protobuf library."""

import random

import msgspec
import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from gateway.otlp import any_value, pairs, plain, request_of, span, spans_in
from steadyspan.inputs.otlp_protobuf import Scanner
from steadyspan.kernels.wire import MAX_CONTAINERS, TooManyError, WireError

wire = Scanner(["genai", "m" * 70], ["genai", "m" * 70, "é"], ["ours."], ["ours.a", "ours.b"])
INTEGERS = st.integers(-(2**63), 2**63 - 1)
TEXT = st.text(max_size=8) | st.sampled_from(["x" * size for size in (31, 32, 120, 128, 300, 16380, 70000)])
SCALARS = TEXT | st.booleans() | INTEGERS | st.floats(allow_nan=False)
VALUES = st.recursive(
    SCALARS | st.binary(max_size=5) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
KEYS = st.sampled_from(["genai", "genaj", "m" * 70, "m" * 6, "ours.a", "ours.c", "", "é"])
ATTRIBUTES = st.dictionaries(KEYS, VALUES, max_size=4)
ADDED = st.dictionaries(st.sampled_from(["ours.a", "ours.b"]), SCALARS | st.lists(SCALARS, max_size=17))


@st.composite
def spans(draw):
    made = []
    for number in range(1, draw(st.integers(0, 3)) + 1):
        one = span(7, number, draw(st.sampled_from([0, 2**64 - 1])), draw(TEXT), draw(ATTRIBUTES))
        one.end_time_unix_nano = draw(st.integers(0, 2**64 - 1))
        one.flags = draw(st.sampled_from([0, 0x101, 0x301]))
        one.status.code, one.status.message = draw(st.integers(0, 2)), draw(TEXT)
        for attributes in draw(st.lists(ATTRIBUTES, max_size=2)):
            one.events.add(name="event", attributes=pairs(attributes))
            one.links.add(trace_id=b"l" * 16, attributes=pairs(attributes))
        made.append(one)
    return made


def key_of(raw):
    return raw.trace_id + raw.span_id.to_bytes(8)


def field(number, body):
    size, length = len(body), b""
    while size >= 128:
        length, size = length + bytes([size & 127 | 128]), size >> 7
    return bytes([number << 3 | 2]) + length + bytes([size]) + body


def wrapped(span_bytes):
    return field(1, field(2, field(2, span_bytes)))


@given(spans())
def test_spans_read_as_the_library_reads_them(made):
    wire.watch_only(one.trace_id + one.span_id for one in made)
    read, others, _ = wire.scan(request_of(made, service="sérvice", scope="scope"))
    found = {key_of(one): one for one in read + others}
    assert len(found) == len(made)
    for one in made:
        got, attributes = found[one.trace_id + one.span_id], plain(one.attributes)
        wanted = "genai" in attributes or "m" * 70 in attributes
        assert any(got is other for other in read) == wanted
        assert plain(pairs(got.attributes)) == {
            key: value for key, value in attributes.items() if wanted and key not in ("genaj", "m" * 6, "")
        }
        assert list(map(tuple, got.events)) == [
            (event.name, plain(event.attributes)) for event in one.events if wanted
        ]
        assert got.parent_id == int.from_bytes(one.parent_span_id)
        assert got.remote == (one.flags == 0x301 and bool(got.parent_id))
        assert (got.trace_id, got.span_id, got.name) == (one.trace_id, int.from_bytes(one.span_id), one.name)
        assert (got.start_ns, got.end_ns) == (one.start_time_unix_nano, one.end_time_unix_nano)
        assert got.error == (one.status.message if one.status.code == 2 else None)
        assert (got.service, got.scope) == ("sérvice", "scope")


@given(spans(), st.lists(st.none() | ADDED, min_size=3, max_size=3))
def test_attributes_are_added_as_the_library_would_add_them(made, added):
    request = request_of(made)
    by_key = {
        one.trace_id + one.span_id: new for one, new in zip(made, added, strict=False) if new is not None
    }
    for one in made:
        if (new := by_key.get(one.trace_id + one.span_id)) is not None:
            kept = {key: value for key, value in plain(one.attributes).items() if key != "ours.a"}
            one.ClearField("attributes")
            one.attributes.extend(pairs({**kept, **new}))
    annotated = wire.annotate(request, msgspec.msgpack.encode(by_key))
    assert ExportTraceServiceRequest.FromString(annotated).SerializeToString() == request_of(made)


def test_damaged_requests_are_refused_exactly_when_the_library_refuses_them():
    one = span(1, 2, 3, "chat", {"genai": [1, {"k": 2.5}], "ours.a": True})
    one.events.add(name="e", attributes=pairs({"k": b"b"}))
    one.links.add(attributes=pairs({"k": 1}))
    one.status.code = 2
    good, chance, refused = request_of([one, span(1, 4)]), random.Random(5), 0
    added = msgspec.msgpack.encode({one.trace_id + one.span_id: {"ours.a": 1}})
    for _ in range(20_000):
        damaged = bytearray(good)
        for _ in range(chance.randint(1, 2)):  # Only ASCII, as the library also refuses bad UTF-8.
            damaged[chance.randrange(len(good))] = chance.randrange(128)
        try:
            expected = spans_in(bytes(damaged))
        except DecodeError as error:
            if "UTF-8" not in str(error):
                refused += 1
                with pytest.raises(WireError):
                    wire.scan(bytes(damaged))
            continue
        read, _, others = wire.scan(bytes(damaged))
        valid = [s for s in expected if (len(s.trace_id), len(s.span_id)) == (16, 8)]
        keys = [s.trace_id + s.span_id for s in valid if any(s.trace_id) and any(s.span_id)]
        assert set(map(key_of, read)) <= set(keys) and len(read) + others == len(keys)
        assert len(spans_in(wire.annotate(bytes(damaged), added))) == len(expected)
    assert 2000 < refused < 18_000


def test_unknown_fields_and_groups_stay_byte_for_byte():
    unknown = b"\xf8\x07\x01" + b"\xa3\x06" + field(9, b"\xff") + b"\xa4\x06" + b"\xfd\x07abcd"
    body = span(1, 2, attributes={"genai": 1}).SerializeToString() + unknown

    def around(inner):
        return unknown + field(1, field(2, unknown + field(2, inner) + unknown) + unknown) + unknown

    (read,), _, _ = wire.scan(around(body))
    annotated = wire.annotate(around(body), msgspec.msgpack.encode({key_of(read): {"ours.a": 1}}))
    assert annotated == around(body + field(9, pairs({"ours.a": 1})[0].SerializeToString()))


@pytest.mark.parametrize("key", ["genai", "other"])
def test_text_that_is_cut_inside_a_character_is_still_read(key):
    request = request_of([span(1, 2, name="é!!", attributes={key: "é!!"})]).replace(b"!!", b"\xe2\x82")
    wire.watch_only([(1).to_bytes(16) + (2).to_bytes(8)])
    read, others, _ = wire.scan(request)
    (got,) = read or others
    assert got.name == "é\ufffd"
    assert got.attributes == ({"genai": "é\ufffd"} if key == "genai" else {})


@pytest.mark.parametrize("seed", range(3))
def test_of_other_spans_only_ancestors_are_given_in_any_order_now_or_later(seed):
    chain = [span(seed + 50, number, number + 1) for number in range(2, 60)]
    made = [span(seed + 50, 1, 2, attributes={"genai": 1}), *chain[:-1], span(seed + 50, 99, 3)]
    shuffled = random.Random(seed).sample(made, len(made))
    _, others, count = wire.scan(request_of([made, made[::-1], shuffled][seed]))
    assert ({one.span_id for one in others} - {99}, count) == (set(range(2, 59)), 58)
    assert len(others) == 57 or seed == 2
    assert [one.span_id for one in wire.scan(request_of([span(49, 59), chain[-1]]))[1]] == [59]
    assert wire.recall(made[-1].trace_id, 99).parent_id == 3
    wire.watch_only([])
    assert not wire.scan(request_of(chain))[1]


def test_nesting_and_counts_have_limits():
    ids = span(1, 2, attributes={"genai": 1}).SerializeToString()

    def nested(levels):
        value = any_value(1).SerializeToString()
        for _ in range(levels):
            value = field(5, field(1, value))
        return wrapped(ids + field(9, field(1, b"k") + field(2, value)))

    assert wire.scan(nested(47))[0]
    for levels in 48, 5000:
        with pytest.raises(WireError, match="nested more than 100"):
            wire.scan(nested(levels))
    with pytest.raises(WireError, match="nested"):
        wire.scan(b"\x0b" * 100_000)
    with pytest.raises(TooManyError):
        wire.scan(wrapped(ids + field(11, b"") * (MAX_CONTAINERS + 1)))
