"""Reads what a model answered. Nothing in it is trusted: it counts only where it names a real step."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Final, NamedTuple

import msgspec
from msgspec import Struct

from steadyspan.analysis.evaluation.blame import error_type_named
from steadyspan.analysis.judge.cases import Case
from steadyspan.attribution.features import ERROR_TYPES
from steadyspan.kernels.text import utf8

SUSPECTS: Final = 3
CUT_OFF: Final = "the answer was cut off"
_REASON_CHARACTERS, _ANSWER_CHARACTERS = 500, 20_000
_MOST_TOKENS: Final = 10**9  # A larger count could overflow a price.
_OBJECT_START: Final = re.compile(r'\{\s*"')
_NUMBER: Final = re.compile(r"#?([0-9]{1,9})")


class Reply(Struct, frozen=True):
    """What came back for one request: the model's text, or why there is none."""

    text: str = ""
    problem: str | None = None  # In our words, never the server's.
    input_tokens: int = 0
    output_tokens: int = 0
    model: str | None = None


class Choice(NamedTuple):
    step: int
    error_type: str
    reason: str


class Answer(NamedTuple):
    """With neither choices nor a problem, the model holds that the run did its task."""

    choices: list[Choice]
    problem: str | None = None


class _Part(Struct):
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Completed(Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class _Completion(Struct):
    choices: list[_Completed]
    usage: _Usage | None = None
    model: str | None = None


def reply_of(body: bytes) -> Reply | None:
    """The reply in a chat completion's JSON, or None if it is no such thing."""
    try:
        completion = msgspec.convert(json.loads(body), _Completion)
        first = completion.choices[0]
    except (ValueError, IndexError, RecursionError):
        return None
    content, usage, problem = first.message.content or "", completion.usage or _Usage(), None
    if first.message.refusal or first.finish_reason == "content_filter":
        problem = "the model refused"
    elif first.finish_reason == "length":
        problem = CUT_OFF
    text = content if isinstance(content, str) else "".join(part.text for part in content)
    read = max(usage.prompt_tokens or 0, 0)
    # Some servers count hidden reasoning only in the total.
    written = max(usage.completion_tokens or 0, (usage.total_tokens or 0) - read, 0)
    read, written = min(read, _MOST_TOKENS), min(written, _MOST_TOKENS)
    return Reply(_valid(text), problem, read, written, completion.model and _valid(completion.model)[:200])


def answer_of(reply: Reply, case: Case) -> Answer:
    if reply.problem:
        return Answer([], reply.problem)
    found = list(_objects(reply.text.rpartition("</think>")[2]))
    # Of two that differ, one may be quoted from the trace.
    if not found or any(other != found[0] for other in found):
        return Answer([], "the answer could not be read")
    if case.looks_healthy and not isinstance(found[0].get("failed"), bool):
        return Answer([], "the answer did not say whether the run failed")
    if case.looks_healthy and not found[0]["failed"]:
        return Answer([])
    choices: dict[int, Choice] = {}
    listed = found[0].get("suspects")
    for suspect in listed if isinstance(listed, list) else ():
        if (choice := _choice(suspect)) and 1 <= choice.step <= len(case.steps):
            choices.setdefault(choice.step, choice)
    return Answer([*choices.values()][:SUSPECTS], None if choices else "the answer named no real step")


def _objects(text: str) -> Iterator[dict[str, Any]]:
    """Models put prose or a code fence around their JSON."""
    decoder = json.JSONDecoder(strict=False)
    for start in _OBJECT_START.finditer(text) if len(text) <= _ANSWER_CHARACTERS else ():
        with suppress(ValueError, RecursionError):
            if (
                not (found := decoder.raw_decode(text, start.start())[0])
                .keys()
                .isdisjoint(("failed", "suspects"))
            ):
                yield found


def _choice(suspect: Any) -> Choice | None:
    if not isinstance(suspect, dict) or not (number := _NUMBER.fullmatch(str(suspect.get("step")))):
        return None
    error_type, reason = error_type_named(str(suspect.get("error_type"))), suspect.get("reason")
    return Choice(
        int(number[1]),
        error_type if error_type in ERROR_TYPES else "unknown",
        " ".join(_valid(reason).split())[:_REASON_CHARACTERS] if isinstance(reason, str) else "",
    )


def _valid(text: str) -> str:
    """JSON can hold lone surrogates, which cannot be written out."""
    return utf8(text).decode(errors="replace")
