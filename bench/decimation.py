"""decimate(): its speed, and the identifiers that it loses from recorded histories cut to half.

Each agent's history is rebuilt at 30%, 50% and 70% of its turns. An identifier is a path, a dotted,
snake_case or camelCase name, or a word with a digit, which one of the next five tool calls takes from the
history. Histories are left out if the messages that must stay exceed half. state-harness has no token budget,
so it is given the system prompt and the task, and its best-scoring messages fill the rest. The weights were
chosen on the runs with even trace ids.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from state_harness import RGDecimator

from harness import Row, data_folder, race, show
from histories import Message, cuts, histories, stretches
from steadyspan import BudgetTooSmall, decimate
from steadyspan.guard import estimate_tokens

_TOKEN = re.compile(r"\w+(?:[./-]+\w+)*")
_IDENTIFIER_LIKE = re.compile(r"[_./\d]|[a-z][A-Z]")
_ESCAPE = re.compile(r"\\[nt]")
_SAMPLES = 10  # Different histories for a row, as a processor learns the branches of one that is repeated.


def rows(data: Path) -> Iterator[Row]:
    recorded, rng = histories(data, None), random.Random(0)
    can_be_halved = list(filter(_can_be_halved, sorted(recorded, key=len)))
    few = rng.sample(recorded, 200)
    short, long, chinese = stretches(few, 500), stretches(few, 2000), stretches(recorded, 500, chinese=True)
    for label, samples in (
        ("recorded histories", rng.sample(can_be_halved, 4 * _SAMPLES)),
        ("the three with most messages", can_be_halved[-3:]),
        ("50 messages of 500 characters", [_chat(rng.sample(short, 50)) for _ in range(_SAMPLES)]),
        ("the same as tool calls and results", [_tool_use(rng.sample(short, 50)) for _ in range(_SAMPLES)]),
        ("50 of 500 characters in Chinese", [_chat(rng.sample(chinese, 50)) for _ in range(_SAMPLES)]),
        ("200 of 2,000 characters", [_chat(rng.sample(long, 200)) for _ in range(2)]),
    ):
        yield Row("`decimate`", label, "state-harness `compress`", *_times(samples))


def _times(samples: list[list[Message]]) -> tuple[float, float]:
    budgets = list(map(_half, samples))
    peers = [(RGDecimator(max_retained=len(sample) // 2), list(map(_text, sample))) for sample in samples]
    return race(
        lambda: list(map(decimate, samples, budgets)),
        lambda: [peer.compress(texts) for peer, texts in peers],
        units=len(samples),
        rounds=5,
    )


def _half(history: list[Message]) -> int:
    return sum(map(estimate_tokens, history)) // 2


def _can_be_halved(history: list[Message]) -> bool:
    try:
        return bool(decimate(history, _half(history)))
    except BudgetTooSmall:
        return False


def _chat(texts: list[str]) -> list[Message]:
    roles = ["system", *("user", "assistant") * len(texts)]
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def _tool_use(texts: list[str]) -> list[Message]:
    messages = _chat(texts)
    for index in range(2, len(messages) - 1, 2):
        call = {"id": f"call_{index}", "function": {"name": "read", "arguments": f'{{"page": {index}}}'}}
        messages[index]["tool_calls"] = [call]
        messages[index + 1] |= {"role": "tool", "tool_call_id": call["id"]}
    return messages


def _text(message: Message) -> str:
    arguments = [call["function"]["arguments"] for call in message.get("tool_calls", ())]
    return "\n".join([message["content"] or "", *arguments])


def _identifiers(texts: Iterable[str]) -> set[str]:
    """Paths, dotted, snake_case and camelCase names, and whatever has a digit, from three characters up."""
    tokens = set(_TOKEN.findall(_ESCAPE.sub(" ", "\n".join(texts))))
    return {token for token in tokens if len(token) > 2 and _IDENTIFIER_LIKE.search(token)}


def _newest(history: list[Message], costs: list[int], budget: int, pinned: set[int]) -> list[int]:
    """The pinned messages, then the newest that fit, less any result that has lost its call."""
    budget -= sum(costs[index] for index in pinned)
    first = len(history)
    while first and (cost := 0 if first - 1 in pinned else costs[first - 1]) <= budget:
        first, budget = first - 1, budget - cost
    while first < len(history) and history[first]["role"] == "tool":
        first += 1
    return [*pinned, *range(first, len(history))]


def _by_peer(texts: list[str], costs: list[int], budget: int, pinned: set[int]) -> list[int]:
    """It has no token budget, so its best-scoring messages fill ours. It may part a call from its result."""
    scored = RGDecimator(threshold=0.0, max_retained=len(texts)).decimate(texts)
    kept = {*pinned, 0, len(texts) - 1}
    budget -= sum(costs[index] for index in kept)
    for message in sorted(scored, key=lambda message: -message.score):
        if message.index not in kept and costs[message.index] <= budget:
            kept.add(message.index)
            budget -= costs[message.index]
    return list(kept)


def losses(data: Path) -> dict[str, Counter[str]]:
    """By set, and by the half of the runs that the weights were or were not chosen on."""
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for source, trace_id, history, next_arguments in cuts(data):
        costs = list(map(estimate_tokens, history))
        budget = sum(costs) // 2
        try:
            ours = set(map(id, decimate(history, budget)))
        except BudgetTooSmall:
            continue
        texts, wanted = list(map(_text, history)), _identifiers(next_arguments)
        holds = [_identifiers([text]) & wanted for text in texts]
        roles = [message["role"] for message in history]
        system = {0} if roles[0] == "system" else set()
        pinned = system | ({roles.index("user")} if "user" in roles else set())
        choices = {
            "decimate": [index for index, message in enumerate(history) if id(message) in ours],
            "Newest": _newest(history, costs, budget, system),
            "Newest and the task": _newest(history, costs, budget, pinned),
            "state-harness": _by_peer(texts, costs, budget, pinned),
        }
        taken = set().union(*holds)
        lost = {name: len(taken.difference(*(holds[i] for i in kept))) for name, kept in choices.items()}
        for row in (source, "~ held-out half" if int(trace_id, 16) % 2 else "~ tuning half", "~~ all"):
            table[row].update({"Histories": 1, "Identifiers taken": len(taken), **lost})
    return {row.lstrip("~ "): counts for row, counts in sorted(table.items())}


def _show_losses(table: dict[str, Counter[str]]) -> None:
    columns = list(table["all"])
    print(f"\n| Runs | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for row, counts in table.items():
        print(f"| {row} | {' | '.join(f'{counts[column]:,}' for column in columns)} |")


if __name__ == "__main__":
    show(rows(data_folder()))
    _show_losses(losses(data_folder()))
