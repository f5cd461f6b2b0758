"""Recorded text through the digest and all three kernels, and the processor's import, each beside its floor.

Python's calls are counted too.
"""

import compileall
import hashlib
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import steadyspan
from harness import Row, data_folder, race, show
from histories import Message, histories, stretches
from steadyspan import Settings
from steadyspan.kernels.stability import Meter, Monitor, Rules, Team
from steadyspan.kernels.text import digest, utf8

RUNS, TEXTS = 100, 2000

_IMPORTS = """
import time
def seconds(name):
    started = time.process_time()
    __import__(name)
    return time.process_time() - started
print(seconds("opentelemetry.sdk.trace"), seconds("steadyspan.sdk.processor"))
"""


def steps_of(history: list[Message]) -> Iterator[tuple[bool, bytes, bytes]]:
    """Whether each is a turn, then its user input and reply, or else its arguments and result."""
    user_input, arguments = "", {}
    for message in history:
        if message["role"] == "assistant":
            yield True, utf8(user_input), utf8(message["content"])
            user_input = ""
            arguments |= {call["id"]: call["function"]["arguments"] for call in message.get("tool_calls", ())}
        elif message["role"] == "tool":
            yield False, utf8(arguments.get(message["tool_call_id"], "")), utf8(message["content"])
        elif message["role"] == "user":
            user_input = message["content"]


def digest_row(name: str, texts: list[bytes]) -> Row:
    times = race(lambda: list(map(digest, texts)), lambda: list(map(_blake2b, texts)), units=len(texts))
    return Row(
        "digest", f"{name}, {sum(map(len, texts)) // len(texts):,} bytes on average", "BLAKE2b", *times
    )


def steps_row(runs: list[list[tuple[bool, bytes, bytes]]]) -> Row:
    rules, texts = Rules(Settings()), [text for steps in runs for _, *both in steps for text in both if text]

    def judge() -> None:
        for steps in runs:
            agent = Monitor(None, rules, Team(rules.settings, Meter()))
            for n, (is_turn, asked, answer) in enumerate(steps, 1):
                digests = asked and digest(asked), answer and digest(answer)
                if is_turn:
                    agent.turn(n, 0, 0, 0, *digests)
                else:
                    agent.call(n, 1, 0, n, n, *digests)

    times = race(judge, lambda: list(map(_blake2b, texts)), units=sum(map(len, runs)))
    return Row("digest and three kernels", "a step of a recorded run", "BLAKE2b of its text", *times)


def _blake2b(text: bytes) -> bytes:
    return hashlib.blake2b(text).digest()


def rows(data: Path) -> Iterator[Row]:
    recorded, rng = histories(data, None), random.Random(0)
    runs = [list(steps_of(history)) for history in rng.sample(recorded, RUNS)]
    turns, calls = ([step for steps in runs for step in steps if step[0] == kind] for kind in (True, False))
    for name, texts in {
        "replies": [reply for _, _, reply in turns if reply],
        "arguments": [arguments for _, arguments, _ in calls if arguments],
        "results": [result for _, _, result in calls if result],
        "Chinese": list(map(utf8, stretches(recorded, 500, chinese=True))),
    }.items():
        yield digest_row(name, rng.sample(texts, min(TEXTS, len(texts))))
    yield steps_row(runs)
    compileall.compile_dir(Path(steadyspan.__file__).parent, quiet=1)  # As an installer does.
    imports = [subprocess.check_output([sys.executable, "-c", _IMPORTS]).split() for _ in range(9)]
    sdk, ours = (min(map(float, times)) for times in zip(*imports, strict=True))
    yield Row("importing the processor", "after the SDK", "importing the SDK", ours, sdk)


if __name__ == "__main__":
    show(rows(data_folder()))
