import json
import subprocess
import sys
from dataclasses import dataclass

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyspan.dialects.nesting import shallow_value
from steadyspan.kernels.nesting import flatten_json, json_length
from steadyspan.kernels.text import utf8

# An overflow ends the process, so each case has one of its own.
PROGRAM = """
import collections, dataclasses, sys, threading, types
from concurrent.futures import ThreadPoolExecutor
from opentelemetry.sdk.trace import TracerProvider
from steadyspan import Guard, StabilityProcessor, decimate

provider = TracerProvider()
provider.add_span_processor(processor := StabilityProcessor())
Box = dataclasses.make_dataclass("Box", ["inner"])
kept = []  # Freeing a deep value takes stack as well.

def nest(wrap):
    value = "leaf"
    for _ in range(5000):
        value = wrap(value)
    kept.append(value)
    return value

def history(value):
    call = {"type": "tool_use", "id": "c", "name": "read", "input": value}
    result = {"type": "tool_result", "tool_use_id": "c", "content": value}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]

def spans():
    deep = '{"a":[' * 5000 + "NaN" + "]}" * 5000
    messages = '[{"role":"assistant","content":"a"},{"role":"user","content":%s}]' % deep
    keys = ["gen_ai.tool.call.arguments", "gen_ai.tool.call.result", "gen_ai.input.messages", "input.value",
            "gen_ai.output.messages", "output.value", "gen_ai.response.finish_reasons"]
    enclosed = '{"messages":%s}' % messages, '{"result":"%s"}' % ("[" * 5000)
    for text in deep, deep[:20_000], f"[{deep}]", messages, *enclosed:
        for kind in "LLM", "TOOL":
            attributes = {"openinference.span.kind": kind, **dict.fromkeys(keys, text)}
            provider.get_tracer("app").start_span("step", attributes=attributes).end()
    assert processor.errors == 0

def values():
    ring = {"type": "image"}
    ring["data"] = ring["url"] = ring
    wraps = [lambda v: [v], lambda v: {"a": v}, lambda v: {1: v, "a": 0}, Box, ValueError,
             lambda v: collections.deque([v]),
             lambda v: types.SimpleNamespace(a=v), lambda v: collections.UserDict(a=v)]
    for value in ring, "[" * 5000, *map(nest, wraps):
        guard = Guard()
        guard.record_tool("read", value, value)
        guard.record_turn(messages=history(value), text=[{"type": "image", "data": value}])
        decimate([{"role": "user", "content": "Go."}, *history(value)], 10**6)

sys.setrecursionlimit(100_000)
threading.stack_size(128 * 1024)
ThreadPoolExecutor().submit(globals()[sys.argv[1]]).result()
"""


@pytest.mark.parametrize("case", ["spans", "values"])
def test_no_depth_overflows_a_small_stack(case):
    done = subprocess.run([sys.executable, "-c", PROGRAM, case], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def test_a_deep_result_is_still_compared_and_still_shows_its_failure(read):
    def echo(leaf):
        result = '{"error":' + "[" * 3000 + json.dumps(leaf) + "]" * 3000 + "}"
        messages = '[{"role":"assistant"},{"role":"tool","content":' + result + "}]"
        return read({"gen_ai.operation.name": "chat", "gen_ai.input.messages": messages}).inferred_calls[0]

    assert echo("one").error
    assert echo("one").result == echo("one").result != echo("two").result


TEXT = st.text('[]{}"\\\n é\ud83d')
JSON = st.recursive(
    TEXT | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner), max_leaves=12
)


@given(st.lists(JSON, max_size=3), st.integers(1, 3), st.booleans(), st.sampled_from([None, "\t"]))
def test_flattening_changes_only_what_is_too_deep(value, limit, escaped, indent):
    def agree(before, after, room):
        if not isinstance(before, list | dict):
            return before == after
        if not room:
            return isinstance(after, str)
        if isinstance(before, dict):
            before, after = [*before, *before.values()], [*after, *after.values()]
        return all(agree(*pair, room - 1) for pair in zip(before, after, strict=True))

    text = json.dumps(value, ensure_ascii=escaped, indent=indent)
    assert agree(value, json.loads(flatten_json(utf8(text), limit)), limit)


@given(st.lists(JSON, max_size=3), st.integers(1, 3), st.integers(0, 64))
def test_the_length_of_json_is_found_unless_it_is_too_deep(value, limit, padding):
    def depth(value):
        members = value.values() if isinstance(value, dict) else value
        return 1 + max(map(depth, members), default=0) if isinstance(value, list | dict) else 0

    data = b" " * padding + utf8(json.dumps(value, ensure_ascii=False))
    found = json_length(data + b"[[[[", len(data) + 4, limit)
    assert found == (-1 if depth(value) > limit else len(data))


def test_ordinary_records_are_left_as_they_are():
    @dataclass
    class Row:
        cells: list

    class Packed(msgspec.Struct):
        cells: list

    class Checked(pydantic.BaseModel):
        cells: list

    value = [kind(cells=[{"a": 1}]) for kind in (Row, Packed, Checked)]
    assert shallow_value(value) is value
