"""Puts our attributes into an OTLP/JSON request. Everything else is copied as it was spelt."""

from collections.abc import Iterator, Mapping, Set
from functools import lru_cache
from typing import TypeAlias

import msgspec
from msgspec import Raw, Struct

from steadyspan.inputs.otlp_json import mask_surrogates, unmask_surrogates
from steadyspan.inputs.otlp_writer import any_value
from steadyspan.kernels.views import locator
from steadyspan.verdict import Attributes

# By lower-case hex trace id, then by span id: a JSON list of attributes, without its brackets.
Additions: TypeAlias = Mapping[str, Mapping[int, bytes]]

_NOTHING: Mapping[int, bytes] = {}


class _Site(Struct, gc=False, rename="camel"):
    """A span, as far as it takes to put attributes into it."""

    trace_id: str
    span_id: Raw
    attributes: Raw = Raw()


class _Scope(Struct, gc=False):
    spans: list[_Site] | None = None


class _Resource(Struct, gc=False, rename="camel"):
    scope_spans: list[_Scope] | None = None


class _Outline(Struct, gc=False, rename="camel"):
    """A request. No text is decoded, as it may be cut within a character."""

    resource_spans: list[_Resource] | None = None


class _Keyed(Struct, gc=False):
    key: Raw = Raw()  # Not decoded, as it may be cut within a character.


_outline = msgspec.json.Decoder(_Outline).decode
_items = msgspec.json.Decoder(list[Raw] | None).decode
_keyed = msgspec.json.Decoder(_Keyed).decode
_string = msgspec.json.Decoder(str).decode
_encode = msgspec.json.encode


def encode_attributes(attributes: Attributes) -> bytes:
    return b",".join(map(_attribute, attributes, attributes.values()))


@lru_cache(maxsize=4096, typed=True)  # Most values recur: states, turn numbers, an energy of 0.
def _attribute(key: str, value: object) -> bytes:
    return _encode({"key": key, "value": any_value(value)})


def annotate(request: bytes, additions: Additions, ours: Set[str]) -> list[bytes | memoryview]:
    """A request as the pieces of one line, with `additions` in place of attributes that are `ours`."""
    try:
        if b"\n" in request or b"\r" in request:
            request = msgspec.json.format(request, indent=-1)
        groups = _outline(request).resource_spans or ()
    except msgspec.DecodeError:
        return [unmask_surrogates(b"".join(annotate(mask_surrogates(request), additions, ours)))]
    sites = [site for group in groups for scoped in group.scope_spans or () for site in scoped.spans or ()]
    whole, pieces, copied = memoryview(request), list[bytes | memoryview](), 0
    for start, end, text in _edits(request, sites, additions, ours):
        pieces += whole[copied:start], text
        copied = end
    return [*pieces, whole[copied:]]


def _edits(
    request: bytes, sites: list[_Site], additions: Additions, ours: Set[str]
) -> Iterator[tuple[int, int, bytes]]:
    """The stretches of the request to replace, in order, and what goes in their place."""
    offset, was_annotated = locator(request), b'"steadyspan.' in request
    for site in sites:
        added = additions.get(site.trace_id.lower(), _NOTHING).get(int(_string(site.span_id), 16))
        if not (size := len(site.attributes)):
            if added:
                end = offset(site.span_id) + len(site.span_id)
                yield end, end, b',"attributes":[%b]' % added
            continue
        end = offset(site.attributes) + size
        if not was_annotated and request.endswith(b"}]", 0, end):
            if added:
                yield end - 1, end, b",%b]" % added
            continue
        listed = _items(site.attributes) or []
        theirs = [item for item in listed if bytes(_keyed(item).key)[1:-1].decode("latin-1") not in ours]
        if not added and len(theirs) == len(listed):
            continue
        if theirs and theirs == listed[: len(theirs)]:  # Ours come last, so the rest keep their spacing.
            yield offset(theirs[-1]) + len(theirs[-1]), end, b",%b]" % added if added else b"]"
        else:
            yield end - size, end, _encode([*theirs, Raw(added)] if added else theirs)
