"""A run as a list of turns with their text, read from spans in any dialect."""

import base64
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

from steadyspan.analysis import load
from steadyspan.analysis.labels import Label
from steadyspan.dialects.payload import Payloads
from steadyspan.dialects.reader import Reader
from steadyspan.dialects.step import MODEL, Step
from steadyspan.inputs.files import Inputs
from steadyspan.kernels.text import utf8
from steadyspan.runs.replay import JudgedStep
from steadyspan.settings import Settings

# An image or other medium stands in a text as its URL or base64, between two object replacement characters.
MEDIUM = re.compile("\ufffc([^\ufffc]*)\ufffc")


@dataclass(frozen=True)
class Call:
    """A tool call. Its `result` is None until it has been made, and is the error's text if it `failed`."""

    tool: str
    arguments: str = ""
    result: str | None = None
    failed: bool = False
    delegates: bool = False  # Another agent's turns are taken within it.
    seconds: float = 1.0


@dataclass(frozen=True)
class Turn:
    """A model's reply, with the tool calls that it asks for."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    agent: str | None = None
    heard: str = ""  # User messages that are new at this turn.
    model: str | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 1.0


class Transcript(NamedTuple):
    trace_id: int
    start_ns: int
    turns: list[Turn]
    label: Label | None


class _Verbatim(Payloads):
    """Makes the reader keep each text where it would put a digest."""

    digest = staticmethod(utf8)

    def media_word(self, media: str | bytes) -> str | None:
        if super().media_word(media) is None:
            return None
        return f"\ufffc{media if isinstance(media, str) else base64.b64encode(media).decode()}\ufffc"


def successes(inputs: Inputs, settings: Settings, labels: Mapping[int, Label] | None) -> Iterator[Transcript]:
    """Each whole run that succeeded: by its label if there are labels, and otherwise by its root's status."""
    with closing(load.Traces(inputs, Reader(settings, _Verbatim))) as traces:
        for judged in traces.replays(settings):  # For the order and the owners of the steps.
            label = load.label_of(judged, labels or {})
            for run, steps in judged.runs:
                if run.root_id is not None and not (label is None or label.failed if labels else run.failed):
                    yield Transcript(run.trace_id, run.start_ns, _turns(steps), label)


def _turns(steps: list[JudgedStep]) -> list[Turn]:
    turns: list[Turn] = []
    latest: dict[str | None, int] = {}  # Each agent's last turn.
    previous = None
    for judged in steps:
        record, step, agent = judged.record, judged.step, judged.agent
        seconds = max(record.end_ns - record.start_ns, 0) / 1e9
        at = latest.get(agent)
        if step.kind != MODEL:
            if at is not None:
                delegates = (
                    at < len(turns) - 1 and previous is not None and previous.record.end_ns > record.start_ns
                )
                call = replace(_call(step), delegates=delegates, seconds=seconds)
                turns[at] = replace(turns[at], calls=(*turns[at].calls, call))
            continue
        tokens = step.input_tokens, step.output_tokens
        turn = Turn(_text(step.output), (), agent, _text(step.user_input), step.model, *tokens, seconds)
        if judged.is_duplicate and turns and step.error is None:
            turns[-1] = replace(
                turns[-1], text=turns[-1].text or turn.text, heard=turns[-1].heard or turn.heard
            )
            continue
        if at is not None:
            turns[at] = replace(
                turns[at], calls=_as_written(turns[at].calls, list(map(_call, step.inferred_calls)))
            )
        if step.error is None:
            latest[agent], previous = len(turns), judged
            turns.append(turn)
    return turns


def _as_written(calls: tuple[Call, ...], inferred: list[Call]) -> tuple[Call, ...]:
    """A tool's span may rewrap its arguments. The next turn's input has them as the model wrote them."""
    written = []
    for call in calls:
        alike = [other for other in inferred if other.tool == call.tool and other.arguments]
        alike = [other for other in alike if len(alike) == 1 or other.result == call.result]
        written.append(replace(call, arguments=alike[0].arguments) if len(alike) == 1 else call)
    return tuple(written or inferred)


def _call(step: Step) -> Call:
    return Call(
        step.tool or "tool", _text(step.arguments), _text(step.result or step.error), step.error is not None
    )


def _text(kept: bytes | None) -> str:
    return (kept or b"").decode(errors="replace")
