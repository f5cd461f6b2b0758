"""The guard and drift() on recorded runs, beside state-harness and beside their own floors."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from state_harness import GrowthRatioGuard, HolographicEngine, StabilityViolation

from harness import Row, data_folder, race, show
from histories import Message, histories, stretches
from recorded import read_traces
from steadyspan import Guard, drift

Turns = list[tuple[int, int]]  # One agent's input and output tokens.

RUNS_A_SET = 10
LONG_RUN = 100  # Turns.

_new_guard = partial(Guard, on_trip=id)
_new_peer = partial(GrowthRatioGuard, token_budget=10**12)


def _token_counts(data: Path) -> list[Turns]:
    agents = defaultdict(list)
    for trace in read_traces(data.glob("r*/*.jsonl.zst")):
        for span in trace.values():
            if (values := span.attributes).get("gen_ai.operation.name") == "chat":
                counts = (values.get(f"gen_ai.usage.{side}_tokens", 0) for side in ("input", "output"))
                agents[span.trace_id, span.parent_id].append(tuple(counts))
    return list(agents.values())


def _ours(runs: list[Turns], new: Callable[[], Guard] = _new_guard) -> None:
    for turns in runs:
        guard = new()
        for read, written in turns:
            guard.record_turn(input_tokens=read, output_tokens=written)


def _theirs(runs: list[Turns]) -> None:
    for turns in runs:
        guard = _new_peer()
        for read, written in turns:
            try:  # noqa: SIM105  # `suppress` would add to its time.
                guard.record_step(tokens_used=read + written)
            except StabilityViolation:
                pass


def _in_threads(work: Callable[[list[Turns]], None], runs: list[Turns]) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, [runs[thread::8] for thread in range(8)]))


def _without_text(every: list[Turns], reply: str) -> Iterator[Row]:
    """Each run has a guard of its own, and the time to make it is counted."""
    peer, name = "state-harness `record_step`", "`Guard.record_turn`"
    usual, long = every[::20], [turns for turns in every if len(turns) >= LONG_RUN][::4]
    in_a_row = [turn for turns in every for turn in turns]
    for label, runs in (
        ("no text", usual),
        (f"no text, runs of {LONG_RUN} turns or more", long),
        ("no text, runs end to end for 2,000 turns", [in_a_row[:2000]]),
    ):
        times = race(partial(_ours, runs), partial(_theirs, runs), units=sum(map(len, runs)))
        yield Row(name, label, peer, *times)
    sides = partial(_in_threads, _ours, usual), partial(_in_threads, _theirs, usual)
    yield Row(name, "no text, eight threads", peer, *race(*sides, units=sum(map(len, usual))))

    early, late = _new_guard(), _new_guard()
    _ours([in_a_row[:10]], lambda: early)
    _ours([in_a_row[:10_000]], lambda: late)
    times = race(partial(_ours, long, late.fork), partial(_ours, long, early.fork), units=sum(map(len, long)))
    yield Row(name, "no text, from turn 10,000", "the same from turn 10", *times)

    def repeated(work: Callable[[], object]) -> Callable[[], object]:
        return lambda: all(work() for _ in range(500))

    times = race(repeated(_new_guard), repeated(_new_peer), units=500)
    yield Row("`Guard()`", "default settings", "state-harness `GrowthRatioGuard()`", *times)
    read = early.fork()
    read.record_turn(*in_a_row[10], reply)
    for label, guard in (("no content", early), ("with content", read)):
        times = race(repeated(guard.fork), partial(_ours, [in_a_row[:500]]), units=500)
        yield Row("`Guard.fork`", label, "a turn without text", *times)


def _replies(guard: Guard, history: list[Message]) -> None:
    for message in history:
        if message["role"] == "assistant":
            guard.record_turn(text=message["content"])


def _prompts(guard: Guard, history: list[Message]) -> None:
    prompt: list[Message] = []
    for message in history:
        if message["role"] == "assistant":
            guard.record_turn(text=message["content"], messages=prompt)
        prompt.append(message)


def _calls(guard: Guard, history: list[Message]) -> None:
    asked = {}
    for message in history:
        for call in message.get("tool_calls", ()):
            asked[call["id"]] = call["function"]
        if message["role"] == "tool":
            function = asked.get(message.get("tool_call_id")) or {"name": "read", "arguments": None}
            guard.record_tool(function["name"], function["arguments"], message["content"])


def _with_text(recorded: list[list[Message]], chinese: list[str]) -> Iterator[Row]:
    def alone(role: str, texts: list[str]) -> list[list[Message]]:
        return [[{"role": role, "content": text} for text in texts]]

    results = "\n".join(m["content"] for history in recorded for m in history if m["role"] == "tool")
    megabytes = [results[: 10**6], results[-(10**6) :]]
    for work, name, label, runs in (
        (_replies, "record_turn", "replies", recorded),
        (_prompts, "record_turn", "replies, and whole prompts as `messages`", recorded),
        (_replies, "record_turn", "500 characters in Chinese", alone("assistant", chinese)),
        (_calls, "record_tool", "calls and results", recorded),
        (_calls, "record_tool", "results joined into 1 MB", alone("tool", megabytes)),
    ):
        messages = [message for history in runs for message in history]
        steps = [m for m in messages if m["role"] == ("tool" if work is _calls else "assistant")]
        texts = [message["content"] for message in (messages if work is _prompts else steps)]
        times = race(
            lambda work=work, runs=runs: [work(_new_guard(), history) for history in runs],
            lambda texts=texts: [hashlib.blake2b(text.encode()).digest() for text in texts],
            units=len(steps),
            rounds=5,
        )
        yield Row(f"`Guard.{name}`", label, "BLAKE2 of the same text", *times)


def _drift(label: str, texts: list[str]) -> Row:
    engine, repeats = HolographicEngine(), 20
    mine, peers = race(
        lambda: [list(map(drift, texts, texts[1:])) for _ in range(repeats)],
        lambda: engine.cosine_similarity(engine.encode_text(texts[0]), engine.encode_text(texts[1])),
    )
    pairs = repeats * (len(texts) - 1)
    return Row(
        "`drift`", f"two texts of {label}", "state-harness encoding and similarity", mine / pairs, peers
    )


def rows(data: Path) -> Iterator[Row]:
    recorded = histories(data, RUNS_A_SET)
    texts, chinese = stretches(recorded, 500), stretches(histories(data, None), 500, chinese=True)
    yield from _without_text(_token_counts(data), texts[0])
    yield from _with_text(recorded, chinese)
    yield _drift("500 characters", texts[:101])
    yield _drift("500 characters in Chinese", chinese[:101])


if __name__ == "__main__":
    show(rows(data_folder()))
