"""Excerpts of spans' text. Only `--content` brings any into a report."""

import re
from collections.abc import Set
from typing import TypeAlias

from steadyspan.analysis import load
from steadyspan.inputs.files import Inputs

Quote: TypeAlias = dict[str, str]  # By attribute name.

_CONTENT = re.compile(r"message|argument|result|prompt|completion|content$|put\.value$|tool_(args|response)")
_FIELDS, _CHARACTERS = 6, 400


def quotes(inputs: Inputs, wanted: Set[tuple[str, str]]) -> dict[tuple[str, str], Quote]:
    """By hex trace and span id. It reads the files again, as judging keeps no text."""
    found = {}
    for span in load.spans(inputs):
        if (key := (f"{span.trace_id:032x}", f"{span.span_id:016x}")) in wanted:
            in_events = {f"{event} {k}": v for event, values in span.events for k, v in values.items()}
            fields = {**span.attributes, **in_events, "status message": span.error}
            texts = [(name, str(value)) for name, value in fields.items() if value and _CONTENT.search(name)]
            found[key] = {_cut(name): _cut(text) for name, text in texts[-_FIELDS:]}  # The newest come last.
    return found


def _cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[: _CHARACTERS // 2]} … {text[-_CHARACTERS // 2 :]}"
