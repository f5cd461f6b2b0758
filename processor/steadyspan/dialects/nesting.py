"""Bounds the depth of users' values.

Parsers and encoders take C stack for each level. Python's recursion limit does not protect a thread with a
small stack: 128 KB holds some 250 levels of JSON, and one more ends the process.
"""

import gc
from collections import deque
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any, Final

from steadyspan.kernels.nesting import flatten_json, json_length

MAX_DEPTH: Final = 64

_SCALARS: Final = frozenset({str, bytes, int, float, bool, type(None)})
_CONTAINERS: Final = (dict, list, tuple, set, frozenset, deque, SimpleNamespace, BaseException)
_RECORD_MARKS: Final = ("__dataclass_fields__", "__struct_fields__", "__attrs_attrs__", "__pydantic_fields__")


def shallow_json(text: str, may_go_on: bool = False) -> bytes:
    """JSON in which whatever lay deeper than MAX_DEPTH is a string, and so can still be compared.

    If the text `may_go_on` after its first array or object, the rest is left out. But not if the rest shows
    that this lay more than two levels deep, as a list inside a message does and a list of messages does not.
    """
    data = text.encode("utf-8", "surrogatepass")
    if (length := len(data)) <= MAX_DEPTH and not may_go_on:
        return data
    if (length := json_length(data, length, MAX_DEPTH)) < 0:
        data = flatten_json(data, MAX_DEPTH)
        length = json_length(data, len(data), MAX_DEPTH)
    if may_go_on:
        rest = b"[[" + data[length:].rstrip()
        return data[:length] if json_length(rest, len(rest), MAX_DEPTH) == len(rest) else data
    return data


def shallow_value(value: Any) -> Any:
    """The value itself or, if it is deeper than MAX_DEPTH or holds itself, the words in it."""
    waiting = [] if type(value) in _SCALARS else [(value, 0)]
    while waiting:
        holder, depth = waiting.pop()
        if depth > MAX_DEPTH:
            return _words_in(value)
        for member in _members(holder):
            if type(member) not in _SCALARS:
                waiting.append((member, depth + 1))
    return value


def _words_in(value: Any) -> str:
    words, waiting, seen = [], [value], {}
    while waiting:
        if isinstance(holder := waiting.pop(), str | int | float):
            words.append(str(holder))
        elif id(holder) not in seen:
            seen[id(holder)] = holder  # Kept, so that its id is not used again.
            waiting += _members(holder)
    return " ".join(words)


def _members(value: Any) -> Iterable[Any]:
    """What encoding a value would encode in turn. Any other object is known only by its own `str`."""
    if isinstance(value, _CONTAINERS):
        return gc.get_referents(value)
    if isinstance(value, Mapping):
        return value.values()
    is_record = not isinstance(value, type) and any(hasattr(type(value), mark) for mark in _RECORD_MARKS)
    return gc.get_referents(value) if is_record else ()
