"""Excerpts of spans' text. Only `--content` brings any into a report."""

import re
from collections.abc import Container, Iterable
from typing import TypeAlias

from steadyspan.inputs.files import Inputs
from steadyspan.runs.replay import JudgedStep

Quote: TypeAlias = dict[str, str]  # By attribute name.

_CONTENT = re.compile(r"message|argument|result|prompt|completion|content$|put\.value$|tool_(args|response)")
_FIELDS, _CHARACTERS = 6, 400


def places_of(steps: Iterable[JudgedStep], span_ids: Container[str]) -> dict[str, tuple[str, str]]:
    """The hex trace and span id of each of these spans. A run can lie in several traces."""
    places = ((f"{step.trace_id:032x}", f"{step.record.span_id:016x}") for step in steps)
    return {place[1]: place for place in places if place[1] in span_ids}


def quotes(inputs: Inputs, wanted: Container[tuple[str, str]]) -> dict[tuple[str, str], Quote]:
    """By hex trace and span id. It reads the files again, as judging keeps no text."""
    found = {}
    for span in inputs.spans():
        if (key := (span.trace_id.hex(), f"{span.span_id:016x}")) in wanted:
            in_events = {f"{event} {k}": v for event, values in span.events for k, v in values.items()}
            fields = {**span.attributes, **in_events, "status message": span.error}
            texts = [(name, str(value)) for name, value in fields.items() if value and _CONTENT.search(name)]
            found[key] = {_cut(name): _cut(text) for name, text in texts[-_FIELDS:]}  # The newest come last.
    return found


def _cut(text: str) -> str:
    return text if len(text) <= _CHARACTERS else f"{text[: _CHARACTERS // 2]} … {text[-_CHARACTERS // 2 :]}"
