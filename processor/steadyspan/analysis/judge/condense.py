"""Fits a run into a token budget.

Each text gets a weight, and its passages are put in order of worth. The texts then take turns at adding their
next passage, the weightier ones more often, until the budget is spent.
"""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import groupby
from typing import Final

from steadyspan.analysis.judge.cases import Case
from steadyspan.analysis.judge.passages import Passage, one_line, passages
from steadyspan.analysis.judge.shortlist import shortlist
from steadyspan.analysis.judge.texts import Kind, Text
from steadyspan.analysis.judge.tokens import estimate

_WEIGHTS: Final[dict[Kind, float]] = {
    "system": 3, "earlier": 1.5, "user": 1.5, "reply": 1, "call": 0.8, "result": 0.8, "error": 0.8,
}  # fmt: skip
# What multiplies a text's weight.
_TASK, _LAST_REPLY, _LONG_CALL, _NEW_ERROR, _OLD_ERROR = 8, 3, 8, 2, 0.3
_USUAL_CALL_WORDS: Final = 20
_LATENESS: Final = -0.3  # The power of a step's number: the first lasting mistake tends to come early.
_SHORT: Final = 80  # Tokens.
_HEADING_TOKENS, _TOKENS_A_TEXT = 4, 30  # With less for each text, it is better to show fewer steps.
_OPENING_TOKENS: Final = 16
_AGENT_SIDE: Final = ("reply", "call")
_RULE: Final = re.compile(r"(?i)\b(must|never|always|only|should|cannot|not|don't|before|unless|at most)\b")


@dataclass
class _Entry:
    """One text in the trace."""

    number: int  # Of its step.
    source: Text
    passages: list[Passage]
    weight: float = 1
    kept: set[int] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.words = frozenset[str]().union(*(passage.words for passage in self.passages))
        self.tokens = sum(passage.tokens for passage in self.passages)
        self.label = f"call {one_line(self.source.tool)}" if self.source.tool else self.source.kind

    def __str__(self) -> str:
        parts = []
        for at in sorted(self.kept):
            joint = "" if at == 0 else self.passages[at].joint if at - 1 in self.kept else " … "
            parts.append(joint + self.passages[at].text)
        ending = " …" if len(self.passages) - 1 not in self.kept else ""
        return f"{self.label}: {(''.join(parts) + ending).lstrip()}".rstrip()


def condense(
    case: Case, texts: Sequence[Sequence[Text]], budget: int, focus: Collection[int], emphasis: float
) -> str:
    """The trace in at most `budget` tokens. `emphasis` multiplies the weight of the steps in `focus`."""
    repeats = _repeats(case, texts)
    distinct = {number: own for number, own in enumerate(texts, 1) if number not in repeats}
    entries = _entries(shortlist(distinct, budget // _TOKENS_A_TEXT, focus))
    _weigh(case, entries, focus, emphasis)
    queue = sorted(_queue(entries), key=lambda item: item[0])
    room = budget
    while True:  # The lines that stand for folded steps are known only afterwards.
        _fill(entries, queue, room)
        trace = "\n".join(_lines(case, entries, repeats))
        if (excess := estimate(trace) - budget) <= 0 or room <= 0:
            return trace
        room -= max(min(excess, room // 4), budget // 100, 1)


def _repeats(case: Case, texts: Sequence[Sequence[Text]]) -> dict[int, int]:
    """For each step that is word for word an earlier one, the number of that one. The last is left whole."""
    first: dict[object, int] = {}
    earlier = {
        number: first.setdefault((step.agent, *own), number)
        for number, (step, own) in enumerate(zip(case.steps[:-1], texts, strict=False), 1)
    }
    return {number: original for number, original in earlier.items() if number != original}


def _entries(steps: Mapping[int, Sequence[Text]]) -> list[_Entry]:
    entries, prompts = [], set()
    for number, own in steps.items():
        replies = [text.text for text in own if text.kind == "reply"]
        for text in own or [Text("reply", "")]:
            if text.kind == "call" and len(text.text) > 20 and any(text.text in reply for reply in replies):
                text = text._replace(text="(as in the reply)")
            if text not in prompts:
                entries.append(_Entry(number, text, passages(text.text)))
            if text.kind == "system":
                prompts.add(text)
    return entries


def _weigh(case: Case, entries: Sequence[_Entry], focus: Collection[int], emphasis: float) -> None:
    def of_kind(kind: Kind) -> list[_Entry]:
        return [entry for entry in entries if entry.source.kind == kind]

    last, errors = entries[-1].number, set()
    calls, replies = Counter(e.number for e in of_kind("call")), {e.number: e.words for e in of_kind("reply")}
    for entry in entries:
        number, kind = entry.number, entry.source.kind
        entry.weight = _WEIGHTS[kind] * (1 if number >= last - 1 else min(number / 4, 16) ** _LATENESS)
        distance = min((abs(number - other) for other in focus), default=3)
        if distance < 3 and kind != "system":
            entry.weight *= emphasis ** (1 - distance / 3)
        if kind in ("call", "result") and calls[number] > 1:
            entry.weight /= calls[number] ** (0.5 if kind == "call" else 1)
        if kind == "call":  # A long one, such as a patch, is the agent's work itself.
            own_words = len(entry.words - replies.get(number, frozenset()))
            entry.weight *= min(max(1, own_words / _USUAL_CALL_WORDS), _LONG_CALL)
        if kind == "error":
            entry.weight *= _OLD_ERROR if entry.source.error in errors else _NEW_ERROR
            errors.add(entry.source.error)
    agents = len({step.agent for step in case.steps})
    for prompt in (prompts := of_kind("system")):  # In a team, they mostly describe roles.
        prompt.weight = _WEIGHTS["system"] / len(prompts) / agents
    for entry in of_kind("user")[:1]:
        entry.weight *= _TASK
    for entry in of_kind("reply")[-1:]:
        entry.weight *= _LAST_REPLY


def _queue(entries: Sequence[_Entry]) -> Iterator[tuple[float, _Entry, int]]:
    """Each passage, with how long it has to wait for its turn."""
    spread = Counter(word for entry in entries for word in entry.words)
    rarity = {word: math.log(1 + len(entries) / count) for word, count in spread.items()}
    by_agents = [entry for entry in entries if entry.source.kind in _AGENT_SIDE]
    task = next((entry.words for entry in entries if entry.source.kind == "user"), frozenset())
    central = task.union(*(entry.words for entry in by_agents[-2:]))
    said, seen, passed = Counter[str](), Counter[str](), 0
    for entry in entries:
        is_agents = entry.source.kind in _AGENT_SIDE
        passed += is_agents
        upcoming = by_agents[passed : passed + 3]
        used = frozenset[str]().union(*(other.words for other in upcoming))
        if is_agents:  # What it says for the first time, above all if that reaches the ending.
            worth = {w: rarity[w] * (1.5 if w in central else 1) / (1 + said[w]) for w in entry.words}
        else:  # What the agent was looking for, and above all what it took from here.
            taken = {word for word in entry.words & used if not said[word]}
            worth = {
                w: rarity[w]
                * (0.4 + 0.8 * (w in central) + 0.4 * (w in used) + 4 * (w in taken))
                / (1 + seen[w])
                for w in entry.words
            }
        (said if is_agents else seen).update(entry.words)
        if entry.source.kind == "user":
            said.update(entry.words)
        restated = upcoming[0].words if upcoming and upcoming[0].tokens <= _SHORT < entry.tokens else None
        spent = 0
        for at, density in _by_worth(entry, worth, restated if is_agents else None):
            cost = entry.passages[at].tokens
            # A step's first words come early however dull they are, so that few steps are left out.
            opening = (min(cost, _OPENING_TOKENS) if is_agents else cost) / 4
            wait = (spent + cost / 2) / math.sqrt(density + 0.02) if spent else opening
            yield wait / entry.weight, entry, at
            spent += cost


def _by_worth(
    entry: _Entry, worth: dict[str, float], restated: frozenset[str] | None
) -> Iterator[tuple[int, float]]:
    """The places of a text's passages, best first, each with its worth for a token."""
    kind, last = entry.source.kind, len(entry.passages) - 1

    def own(at: int) -> float:
        passage = entry.passages[at]
        value = math.fsum(worth[word] for word in passage.words) / (passage.tokens + 4)
        if restated and len(passage.words & restated) > 0.8 * len(passage.words):
            return value / 10  # The next reply is short and says the same.
        if kind == "system":
            return value * (3 if _RULE.search(passage.text) else 1)
        if kind == "error" and at in (0, last):
            return 3 * value + 1
        return value * (2 if at == 0 else 1.5 if at == last else 1) + (at == 0 and kind != "reply")

    # A fact often stands just after the name that it is about.
    carried = [0, *(own(at) * (0.4 if kind == "result" and at else 0) for at in range(last))]
    heap = sorted((-own(at) - carried[at], at) for at in range(last + 1))
    while heap:
        at = heappop(heap)[1]
        density = own(at) + carried[at]
        if heap and density < -0.9 * heap[0][0]:  # Its words have been shown since it was valued.
            heappush(heap, (-density, at))
            continue
        yield at, density
        for word in entry.passages[at].words:
            worth[word] *= 0.6


def _fill(entries: Sequence[_Entry], queue: Sequence[tuple[float, _Entry, int]], room: int) -> None:
    """Mark as kept the passages that fit."""
    for entry in entries:
        entry.kept.clear()
    labels = Counter[int]()  # What a step's heading and labels cost, until it is paid.
    for entry in entries:
        labels[entry.number] += estimate(entry.label) + 3
    for number in labels:
        labels[number] += _HEADING_TOKENS
    shown: dict[str, int] = {}  # The first step in which each passage is kept.
    for _, entry, at in queue:
        passage = entry.passages[at]
        if entry.kept and shown.get(passage.text, math.inf) <= entry.number:
            continue
        if (cost := passage.tokens + labels[entry.number]) <= room:
            room -= cost
            labels[entry.number] = 0
            entry.kept.add(at)
            shown[passage.text] = min(entry.number, shown.get(passage.text, entry.number))


def _lines(case: Case, entries: Sequence[_Entry], repeats: dict[int, int]) -> Iterator[str]:
    by_step = {number: list(own) for number, own in groupby(entries, lambda entry: entry.number)}
    shown = {number for number, own in by_step.items() if any(entry.kept for entry in own)}

    def fate(number: int) -> str:
        return "shown" if number in shown else "repeat" if repeats.get(number) in shown else "left out"

    speaker: object = object()
    for how, group in groupby(range(1, len(case.steps) + 1), fate):
        numbers = list(group)
        if how == "shown":
            for number in numbers:
                agent = case.steps[number - 1].agent
                yield f"#{number}" if agent == speaker else f"#{number} {one_line(agent or 'agent')}"
                yield from map(str, by_step[number])
                speaker = agent
            continue
        span = f"#{numbers[0]}" + (f"-{numbers[-1]}" if len(numbers) > 1 else "")
        if how == "repeat":
            originals = [f"#{original}" for original in dict.fromkeys(repeats[number] for number in numbers)]
            yield f"{span} = {', '.join(originals[:6])}{' …' if len(originals) > 6 else ''}"
        else:
            yield f"{span} left out"
        if any(case.steps[number - 1].agent != speaker for number in numbers):
            speaker = object()
