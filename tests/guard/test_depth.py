"""However deep a value is nested, the guard reads it on a thread with a small stack."""

import subprocess
import sys

PROGRAM = """
import threading
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from steadyspan import Guard, decimate


class Model(BaseModel, extra="allow"):
    value: Any = None


def nested(wrap, depth):
    value = "leaf"
    for _ in range(depth):
        value = wrap(value)
    return value


def refusal(value):
    try:
        TypeAdapter(int).validate_python(value)
    except ValidationError as error:
        return error


def messages_with(value):
    call = Model(id="1", function=Model(name="read", arguments=value))
    yield Model(role="assistant", tool_calls=[call])
    yield Model(role="tool", tool_call_id="1", content=[Model(type="tool_result", content=value)])
    for kind in "thinking", "non_standard", "server_tool_use":
        block = {"type": kind, "value": value, "extras": value}
        yield {"role": "assistant", "content": [block, Model(**block)]}


def give(value, error, messages):
    guard = Guard(on_trip=id)
    guard.record_tool("read", value, value)
    guard.record_tool("read", Model(value=value), Model(value=value))
    guard.record_tool("read", error=ValueError(value))
    guard.record_turn(error=error)
    guard.record_turn(text=messages[-1]["content"], messages=messages[:2])
    assert len(decimate(["Task.", *messages, "More."], 4, count_tokens=lambda _: 1)) <= 4
    print("read", flush=True)


threading.stack_size(128 * 1024)
for wrap in (
    lambda inner: Model(value=inner),
    lambda inner: [inner],
    lambda inner: {"extras": inner},
    lambda inner: {"type": "non_standard", "value": inner},
    ValueError,
):
    for depth in 15, 30, 60, 200, 3000:
        value = nested(wrap, depth)
        thread = threading.Thread(target=give, args=(value, refusal(value), [*messages_with(value)]))
        thread.start()
        thread.join()
"""


def test_results_exceptions_and_messages():
    result = subprocess.run([sys.executable, "-Xfaulthandler", "-c", PROGRAM], capture_output=True, text=True)
    assert (result.returncode, result.stderr, result.stdout) == (0, "", "read\n" * 25)
