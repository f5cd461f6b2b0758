"""Takes protobuf messages apart and puts them together as bytes, which costs no memory for each field."""

from collections.abc import Iterator

_VARINT, _NESTED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}  # By wire type.


def nest(number: int, message: bytes | bytearray) -> bytes:
    """The field with this number that holds `message`."""
    return _write_varint(number << 3 | _NESTED) + _write_varint(len(message)) + message


def fields(message: memoryview) -> Iterator[tuple[int, memoryview, memoryview | None]]:
    """Of each field of a well-formed message: its number, its bytes, and any message or text in it."""
    end = 0
    while end < len(message):
        start, inner = end, None
        tag, end = _read_varint(message, end)
        if tag & 7 == _VARINT:
            _, end = _read_varint(message, end)
        elif tag & 7 == _NESTED:
            size, end = _read_varint(message, end)
            inner, end = message[end : end + size], end + size
        else:
            end += _FIXED_SIZES.get(tag & 7, 0)
        yield tag >> 3, message[start:end], inner


def _read_varint(message: memoryview, at: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = shift = 0
    while message[at] > 127:
        number, shift, at = number | (message[at] & 127) << shift, shift + 7, at + 1
    return number | message[at] << shift, at + 1


def _write_varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _write_varint(number >> 7)
