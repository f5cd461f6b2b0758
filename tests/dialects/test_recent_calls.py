"""A call that a tool span has shown is not read again in the next input, and reads just as it would."""

import json
import random

import pytest

from steadyspan import Settings
from steadyspan.dialects import recent_calls
from steadyspan.dialects.payload import Payloads
from steadyspan.dialects.reader import Reader
from steadyspan.inputs.raw import RawSpan
from steadyspan.kernels.text import utf8

READER = Reader(Settings())


@pytest.fixture(autouse=True)
def readings():
    recent_calls._readings.clear()
    return recent_calls._readings


def tool(name, arguments, result, error=None, scope="app"):
    values = {
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
    }
    return RawSpan("span", scope, {"gen_ai.operation.name": "execute_tool", **values}, (), error)


def turn(name, arguments, result, is_error=False):
    call = {"type": "tool_call", "id": "c", "name": name, "arguments": arguments}
    answer = {"type": "tool_call_response", "id": "c", "response": result, "is_error": is_error}
    messages = json.dumps([{"role": "assistant", "parts": [call]}, {"role": "tool", "parts": [answer]}])
    return RawSpan(
        "span", "app", {"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages}, (), None
    )


def test_a_call_is_read_once_whatever_its_envelopes(readings):
    own = READER.read(tool("bash", '{"command": "ls"}', '{"result": "a b c"}'))
    (echo,) = READER.read(turn("bash", {"command": "ls"}, "a b c")).inferred_calls
    assert echo.result is own.result
    assert not readings


def test_no_tool_span_changes_how_an_input_is_read(readings):
    choices = (
        ["bash", "read_file", "bash ls /tmp/a", "transfer_to_b"],
        [None, "", '{"command": "grep a b"}', '{"command": "make"}', '{"result": null}', '{"command": "ma'],
        [None, "", "null", "fine", "Error: no such file", "Exit code 1", '{"error": "no"}',
         '{"result": null}', "x" * 100, json.dumps("x" * 100), "[1]", "[1.0]", "[true]",
         "Process Group PGID: 12", "\ud83d"],
    )  # fmt: skip
    chance = random.Random(0)
    for _ in range(2000):
        call = [chance.choice(values) for values in choices]
        near = [
            own if chance.random() < 0.8 else chance.choice(values)
            for own, values in zip(call, choices, strict=True)
        ]
        span = turn(*call, is_error=chance.random() < 0.1)
        readings.clear()
        alone = READER.read(span)
        READER.read(
            tool(*near, chance.choice([None, None, "timed out"]), chance.choice(["app", "gemini-cli"]))
        )
        assert READER.read(span) == alone, (call, near)


def test_another_classifier_reads_a_call_for_itself():
    call = "fetch", "{}", "Error: connection refused"
    READER.read(tool(*call))
    assert READER.error_messages(turn(*call))


def test_a_reader_that_keeps_texts_neither_adds_calls_nor_takes_them(readings):
    class Verbatim(Payloads):
        digest = staticmethod(utf8)

    verbatim, call = Reader(Settings(), Verbatim), ("fetch", "{}", "a secret")
    verbatim.read(tool(*call))
    assert not readings
    READER.read(tool(*call))
    assert verbatim.read(turn(*call)).inferred_calls[0].result == b"a secret"


def test_calls_that_no_input_shows_are_bounded_and_give_way(readings):
    for number in range(2 * recent_calls.MAX_CALLS):
        READER.read(tool("fetch", "{}", f"page {number}"))
    assert len(readings) == recent_calls.MAX_CALLS
    READER.read(turn("fetch", "{}", "another page"))
    own = READER.read(tool("fetch", "{}", "the last page"))
    assert READER.read(turn("fetch", "{}", "the last page")).inferred_calls[0].result is own.result
