"""Reading a history from its end gives just what parsing all of it would."""

import json
import random

import pytest

from steadyspan.dialects.history import from_json

MARKED = [{"role": "assistant"}, {"type": "function_call_output"}]
TEXTS = ["", "{", '{"role": "assistant"}', '"assistant"', "]}", "\\", "é → 字", "x" * 20_000]


def value(chance, room):
    kind = chance.randrange(3) if room else 0
    if kind == 1:
        return [message(chance, room - 1) for _ in range(chance.randrange(3))]
    return message(chance, room - 1) if kind else chance.choice(TEXTS)


def message(chance, room):
    mark = chance.choice([*MARKED, {"role": "user"}, {"role": "tool"}])
    fields = [*mark.items(), ("content", value(chance, room)), ("parts", value(chance, room))]
    return dict(chance.sample(fields, len(fields)))


@pytest.mark.parametrize("path", ["", "messages", "kwargs.messages"])
@pytest.mark.parametrize("layout", [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 1}])
def test_whatever_the_messages_hold(path, layout):
    chance = random.Random(0)
    for _ in range(100):
        stored = messages = [message(chance, 2) for _ in range(chance.randrange(5))]
        for key in reversed(path.split(".") if path else ()):
            stored = {"model": "m", key: stored, "tools": [{"name": "]"}]}
        assert list(from_json(json.dumps(stored, **layout), path, {})) == messages[::-1]
