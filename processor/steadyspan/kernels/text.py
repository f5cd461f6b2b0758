"""Reduces text to a digest: hashes of its words, from which the text cannot be read back."""

from typing import Any, TypeAlias

from steadyspan.kernels.native import ffi, lib

Digest: TypeAlias = bytes

_DIGEST = ffi.typeof("ss_digest *")
_spare: list[tuple[Any, Any]] = []  # Scratch digests. A thread takes one out for as long as it needs it.
_HEX_TO_LETTERS = bytes.maketrans(b"0123456789", b"ghijklmnop")


def utf8(text: str | bytes) -> bytes:
    """The bytes that the kernels read. Lone surrogates, which JSON allows, pass through."""
    return text.encode("utf-8", "surrogatepass") if isinstance(text, str) else text


def digest(text: str | bytes) -> Digest:
    """What the kernels need to know of a text, in at most 2,272 bytes."""
    data = utf8(text)
    try:
        scratch = made, view = _spare.pop()
    except IndexError:
        scratch = made, view = (fresh := ffi.new(_DIGEST)), ffi.buffer(fresh)
    stored: Digest = view[: lib.ss_make_digest(data, len(data), made)]
    _spare.append(scratch)
    return stored


def identity(payload: str | bytes) -> str:
    """One word that stands for an image or other media. It has no digits, so it is not taken for an id."""
    data = utf8(payload)
    return (b"%016x" % lib.ss_hash(data, len(data))).translate(_HEX_TO_LETTERS).decode()
