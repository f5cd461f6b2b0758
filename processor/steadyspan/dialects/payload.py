"""Reduces a tool's arguments or result, or a part of a message, to the text that is worth comparing."""

import json
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import msgspec

from steadyspan.dialects.envelopes import ENVELOPE_KEYS, Unwrapper
from steadyspan.dialects.nesting import MAX_DEPTH, shallow_json, shallow_value
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.kernels.text import digest, identity

# Its text (None if unknown), whether it reports a failure, whether it is cut short, and its value.
Payload: TypeAlias = tuple[str | None, bool, bool, Any]
# The same before its text is made. In the text's place is whether the value is known.
Unwrapped: TypeAlias = tuple[bool, bool, bool, Any]
Parsed: TypeAlias = dict[int, Any]  # One span's values, by the id of the attribute that each was parsed from.

_JSON_STARTS = '{["'
SEQUENCES = (list, tuple)
# What a value of the wrong shape raises. It costs the field that was being read, and no more.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)

_MEDIA_TYPES = frozenset({
    "blob", "uri", "file", "binary", "media", "image", "audio", "video", "document", "image_url", "image-url",
    "audio-url", "video-url", "document-url", "image-data", "file-data", "input_image", "input_audio",
    "input_file",
})  # fmt: skip
_MEDIA_HOLDERS = frozenset({"image", "audio", "video", "document", "inline_data", "file_data"})
_MEDIA_KEYS = (
    "content", "data", "bytes", "uri", "url", "file_id", "file_uri", "file_data", "base64", "source",
    "image", "image_url", "input_audio", "file",
)  # fmt: skip
_MEDIA_SIGNS = frozenset({"mime_type", "mimeType", "mediaType", "media_type", "modality", "source", "detail"})
_DATA_URL = re.compile(r"data:[\w.+/-]{1,100};base64,[\w+/=-]*", re.ASCII)
_ERROR_TYPES = ("error-text", "error-json")
_LAYERS = range(8)  # The most envelopes that are opened.
# Plain text does not show that it was cut, but length limits are round numbers, and few texts are.
_LENGTH_LIMITS = frozenset(
    {100, 128, 200, 250, 255, 256, 300, 500, 512, 1000, 1024, 2000, 2048, 4000, 4095, 4096}
)
_ENDINGS = '.!?}]">\n\u3002\uff01\uff1f'  # The last three end Chinese and Japanese sentences.
# An object with none of these keys is no envelope, failure, medium or text block. Most arguments are such.
_is_ordinary = frozenset(
    {*ENVELOPE_KEYS, *_MEDIA_HOLDERS, "error", "isError", "is_error", "status", "type", "text", "content"}
).isdisjoint

_decode = msgspec.json.Decoder().decode
_NOT_JSON = (msgspec.DecodeError, UnicodeDecodeError)
_is_misshapen = re.compile("trailing characters|expected '").search  # Errors that every decoder finds.
_encode = msgspec.json.Encoder(order="sorted", enc_hook=lambda v: dict(v) if hasattr(v, "keys") else str(v))


def parse(value: Any, may_go_on: bool = False) -> Any:
    """A JSON string's value, or None if it is broken. What is not a string is already a value.

    If the text `may_go_on` after its first array or object, the rest is ignored, as `shallow_json` says.
    """
    if not isinstance(value, str):
        return value
    data = shallow_json(value, may_go_on)
    try:
        return _decode(data)
    except _NOT_JSON as error:
        if _is_misshapen(str(error)):
            return None
    # Python's encoder writes NaN and lone surrogates, which only its own decoder takes back.
    try:
        return json.loads(data.decode("utf-8", "surrogatepass"))
    except ValueError as error:
        raise_if_interrupt(error)
        return None


def parse_once(value: Any, parsed: Parsed) -> Any:
    """Several sources may be paths into one value. `parsed` keeps it from one to the next."""
    if (key := id(value)) not in parsed:
        parsed[key] = parse(value)
    return parsed[key]


class Payloads:
    """Reads payloads with one dialect's unwrappers and placeholders.

    A subclass can keep the text, by replacing `digest` and `media_word`.
    """

    digest = staticmethod(digest)

    def __init__(self, unwrappers: Sequence[Unwrapper], placeholders: Sequence[str]) -> None:
        self._unwrappers = unwrappers
        self.is_placeholder = any_of(placeholders).fullmatch

    def open(self, value: Any) -> Payload:
        """What is inside the envelopes of a tool's arguments or result."""
        return self.with_text(self.unwrap(value))

    def unwrap(self, value: Any) -> Unwrapped:
        """The first half of `open`: the value inside."""
        failed = is_cut = False
        try:
            if isinstance(value, str):
                is_cut = len(value) in _LENGTH_LIMITS and value[-1] not in _ENDINGS
            elif value is None:
                return False, False, False, None
            else:
                value = shallow_value(value)
            for _ in _LAYERS:
                if isinstance(value, str):
                    if self.is_placeholder(value):
                        return False, failed, is_cut, None
                    if not value or value[0] not in _JSON_STARTS:
                        break
                    try:
                        value = _decode(shallow_json(value))
                    except _NOT_JSON as error:
                        return True, failed, is_cut or "truncated" in str(error), value
                elif isinstance(value, dict):
                    if _is_ordinary(value):
                        break
                    failed = failed or reports_failure(value)
                    for unwrap in self._unwrappers:
                        if (inner := unwrap(value)) is not value:
                            value = inner
                            break
                    else:
                        break
                elif isinstance(value, SEQUENCES) and len(value) == 1 and (text := block_text(value[0])):
                    value = text
                else:
                    break
        except MALFORMED as error:
            raise_if_interrupt(error)
            return False, False, is_cut, None
        return True, failed, is_cut, value

    def with_text(self, unwrapped: Unwrapped) -> Payload:
        """The second half of `open`."""
        is_known, failed, is_cut, value = unwrapped
        try:
            return self._text(value) if is_known else None, failed, is_cut, value
        except MALFORMED as error:
            raise_if_interrupt(error)
            return None, False, is_cut, None

    def text(self, value: Any) -> str | None:
        """A value as text in which each image, sound or film is one word. None if a part was withheld."""
        return self._text(value if isinstance(value, str) else shallow_value(value))

    def _text(self, value: Any) -> str | None:
        if type(value) is dict and _is_ordinary(value):
            value = _json(value)
        if isinstance(value, str):
            has_media = ";" in value and ";base64," in value  # One character is much quicker to look for.
            return _DATA_URL.sub(self._data_url_word, value) if has_media else value
        if isinstance(value, bytes):
            return self.media_word(value)
        blocks = value if isinstance(value, SEQUENCES) else (value,)
        texts = []
        for block in blocks:
            if (media := media_of(block)) is not None:
                if not (word := self.media_word(media)):
                    return None
                texts.append(word)
            elif (text := block_text(block)) is not None:
                texts.append(text)
            elif texts:
                texts.append(_json(block))
            else:
                return self._text(_json(value))
        return self._text("\n".join(texts))

    def media_word(self, media: str | bytes) -> str | None:
        """One word that stands for this medium, or None if the instrumentation withheld it."""
        if isinstance(media, str):
            if not media or self.is_placeholder(media):
                return None
            if media.startswith("data:"):
                media = media.partition(",")[2]
        return identity(media)

    def _data_url_word(self, match: re.Match[str]) -> str:
        return self.media_word(match[0]) or ""


def any_of(patterns: Sequence[str]) -> re.Pattern[str]:
    """One expression that matches what any of these does, and nothing if there are none."""
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns) or "(?!)", re.DOTALL)


def media_of(block: Any) -> str | bytes | None:
    """The bytes or the address in a media block: empty if they are left out, None for any other value."""
    if not isinstance(block, dict):
        return None
    if isinstance(kind := block.get("type"), str):
        # A row of a directory listing also has the type "file", but no key of a medium.
        if kind not in _MEDIA_TYPES or not (len(block) <= 2 or not _MEDIA_SIGNS.isdisjoint(block)):
            return None
    elif len(block) == 1 and not _MEDIA_HOLDERS.isdisjoint(block):
        (block,) = block.values()
        if not isinstance(block, dict):
            return None
    else:
        return None
    holder = block
    for _ in range(MAX_DEPTH):
        if not isinstance(block, dict):
            break
        block = next((block[key] for key in _MEDIA_KEYS if block.get(key)), None)
    if isinstance(block, str | bytes):
        return block
    return None if _MEDIA_SIGNS.isdisjoint(holder) else ""


def block_text(block: Any) -> str | None:
    """The text of a content block. An object that merely has a `text` field is not one."""
    if isinstance(block, dict) and (len(block) == 1 or block.get("type") in ("text", "input_text")):
        text = block.get("text", block.get("content"))
        return text if isinstance(text, str) else None
    return None


def reports_failure(value: dict[str, Any]) -> bool:
    error = value.get("error")
    # A fraction is a measurement, such as a margin of error.
    is_no_error = type(error) is float or (
        isinstance(error, str) and error.lower() in ("none", "null", "false")
    )
    return bool(
        (error and not is_no_error)
        or value.get("isError") is True
        or value.get("is_error") is True
        or value.get("status") in ("error", "ERROR", "Error")
        or value.get("type") in _ERROR_TYPES
    )


def _json(value: Any) -> str:
    """Keys are sorted, as a model does not always write the same arguments in the same order."""
    try:
        return _encode.encode(value).decode()
    except (TypeError, ValueError) as error:  # Lone surrogates, or keys that are not strings.
        raise_if_interrupt(error)
        return ascii(value)
