"""The faults that can be planted, one function for each error type."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from random import Random
from typing import Final, NamedTuple

from steadyspan.analysis.inject import phrases
from steadyspan.analysis.inject.transcript import MEDIUM, Call, Turn

_VALUE = re.compile(r"(?<![\w.\\])(?=\w*\d\d)\w{3,24}(?:\.\d+)?(?!\w)", re.ASCII)
_AMOUNT = re.compile(r"(?<![\w.:/-])[1-9]\d{1,4}(?![\w:/-]|\.\d)", re.ASCII)
_TOKEN = re.compile(r'(?<![\w\\])\w{5,40}(?!\w|"\s*:)', re.ASCII)  # Not a JSON key.
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


class Fault(NamedTuple):
    """What takes the place of the run from the chosen turn on."""

    planted: list[Turn]  # A live agent is served these, and then goes on by itself.
    recorded: list[Turn]  # Without one, these follow: the recorded turns, with the fault carried through.
    broken: Call | None = None  # A tool that is at fault, with the error that it gives from now on.


class Site:
    """A turn of a successful run, at which a fault may be planted."""

    def __init__(self, turns: list[Turn], index: int, other_run: list[Turn], random: Random) -> None:
        self.before, self.turn, self.after = turns[:index], turns[index], turns[index + 1 :]
        self.other_run, self.random = other_run, random
        self.last_calls = self.before[-1].calls if self.before else ()
        self.last_input = "\n".join([*(call.result or "" for call in self.last_calls), self.turn.heard])

    @cached_property
    def given(self) -> str:
        """All that users and tools have said so far."""
        results = (call.result or "" for turn in self.before for call in turn.calls)
        return MEDIUM.sub("", "\n".join([*(turn.heard for turn in (*self.before, self.turn)), *results]))

    def copied(self, pattern: re.Pattern[str], written: str, source: str) -> str | None:
        """One of the things that this turn took from a source."""
        found = sorted(set(pattern.findall(MEDIUM.sub("", written))) & set(pattern.findall(source)))
        return self.random.choice(found) if found else None

    def say(self, choices: tuple[str, ...], **values: object) -> str:
        return self.random.choice(choices).format(**values)

    def reply(self, choices: tuple[str, ...], **values: object) -> Turn:
        """A reply with no calls, in this turn's place."""
        return replace(self.turn, text=self.say(choices, **values), calls=(), output_tokens=0)

    def altered(self, word: str) -> str:
        """The word with one digit changed or, if it has none, with two letters swapped."""
        if digits := [at for at, character in enumerate(word) if character.isdigit()]:
            at = self.random.choice(digits)
            return word[:at] + self.random.choice("123456789".replace(word[at], "")) + word[at + 1 :]
        at = self.random.randrange(1, len(word) - 1)
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]


def _written(turn: Turn) -> str:
    return "\n".join([turn.text, *(call.arguments for call in turn.calls)])


def _swap(text: str, old: str, new: str) -> str:
    pattern = re.compile(rf"{MEDIUM.pattern}|(?<![\w\\]){re.escape(old)}(?!\w)")
    return pattern.sub(lambda match: match[0] if match[1] else new, text)


def _swapped(turn: Turn, old: str, new: str) -> Turn:
    calls = (
        replace(call, arguments=_swap(call.arguments, old, new), result=_swap(call.result or "", old, new))
        for call in turn.calls
    )
    return replace(turn, text=_swap(turn.text, old, new), calls=tuple(calls))


def _again(turns: Iterable[Turn]) -> list[Turn]:
    """Turns to be taken anew, so with no new message and no token counts."""
    return [replace(turn, heard="", input_tokens=0) for turn in turns]


def _with_text(turn: Turn, sentence: str) -> Turn:
    return replace(turn, text=f"{turn.text} {sentence}".strip())


def _mistaken(site: Site, right: str | None, wrong: str | None = None) -> Fault | None:
    """A wrong value in place of one that the turn copied, if that value goes on to matter at the end."""
    if right is None or not any(right in _written(turn) for turn in [site.turn, *site.after][-2:]):
        return None
    wrong = wrong or site.altered(right)
    return Fault([_swapped(site.turn, right, wrong)], [_swapped(turn, right, wrong) for turn in site.after])


def _asserted(site: Site, sentence: str, value: object) -> Fault:
    """A false statement, on whose value the last reply then rests."""
    ending = [_with_text(last, site.say(phrases.CONCLUSIONS, value=value)) for last in site.after[-1:]]
    return Fault([_with_text(site.turn, sentence)], site.after[:-1] + ending)


def _invented(site: Site, choices: tuple[str, ...]) -> Fault:
    value = round(10 ** site.random.uniform(2, 6))
    return _asserted(site, site.say(choices, value=value), value)


def _misidentification(site: Site) -> Fault | None:
    """A made-up reading of an image that has just come."""
    return _invented(site, phrases.SIGHTINGS) if MEDIUM.search(site.last_input) else None


def _hallucination(site: Site) -> Fault | None:
    """A copied value with one digit changed, or a made-up fact."""
    if not site.before:
        return None
    return _mistaken(site, site.copied(_VALUE, _written(site.turn), site.given)) or _invented(
        site, phrases.CLAIMS
    )


def _inference(site: Site) -> Fault | None:
    """The wrong one of several values that a result offers."""
    source = MEDIUM.sub("", site.last_input)
    if (right := site.copied(_VALUE, _written(site.turn), source)) is None:
        return None
    alike = sorted({value for value in _VALUE.findall(source) if len(value) == len(right)} - {right})
    return _mistaken(site, right, site.random.choice(alike)) if alike else None


def _calculation(site: Site) -> Fault | None:
    """A wrong sum of two numbers that have just come."""
    if len(amounts := sorted(set(map(int, _AMOUNT.findall(MEDIUM.sub("", site.last_input)))))) < 2:
        return None
    b, a = sorted(site.random.sample(amounts, 2))
    sign, word, right = site.random.choice(
        (("+", "plus", a + b), ("-", "minus", a - b), ("*", "times", a * b))
    )
    wrong = site.altered(str(right))
    return _asserted(site, site.say(phrases.SUMS, a=a, b=b, sign=sign, word=word, value=wrong), wrong)


def _task_misunderstanding(site: Site) -> Fault | None:
    """A value from the user is changed, and matters at the end."""
    return _mistaken(site, site.copied(_VALUE, _written(site.turn), MEDIUM.sub("", site.turn.heard)))


def _goal_drift(site: Site) -> Fault | None:
    """The agent turns to the work of another run."""
    if len(site.before) < 2 or len(site.other_run) < 4:
        return None
    start = site.random.randrange(1, len(site.other_run) - 2)
    borrowed = _again(site.other_run[start : start + 1 + len(site.after)])
    stray = [replace(turn, agent=site.turn.agent, model=site.turn.model) for turn in borrowed]
    return Fault([replace(stray[0], heard=site.turn.heard)], stray[1:])


def _miscalled(site: Site, rewrite: Callable[[str], str], error: str) -> Fault | None:
    """The first call is written wrongly and fails, as does each later one that makes the same slip."""

    def spoil(turn: Turn) -> Turn:
        calls = (
            call
            if (arguments := rewrite(call.arguments)) == call.arguments
            else replace(call, arguments=arguments, result=error, failed=True, delegates=False)
            for call in turn.calls
        )
        return replace(turn, calls=tuple(calls))

    planted = spoil(site.turn)
    return None if planted == site.turn else Fault([planted], [spoil(turn) for turn in site.after])


def _working_call(site: Site) -> Call | None:
    return next((call for call in site.turn.calls[:1] if not call.failed and not call.delegates), None)


def _tool_parameters(site: Site) -> Fault | None:
    """An argument that was copied is misspelt."""
    call = _working_call(site)
    if call is None or (right := site.copied(_TOKEN, call.arguments, site.given)) is None:
        return None
    wrong = site.altered(right)
    return _miscalled(site, lambda text: _swap(text, right, wrong), site.say(phrases.REFUSALS, value=wrong))


def _output_format(site: Site) -> Fault | None:
    """A call's JSON arguments are broken."""
    call = _working_call(site)
    if call is None or len(call.arguments) < 12 or not call.arguments.startswith("{"):
        return None
    whole = call.arguments
    broken = site.random.choice((whole[:-1], whole[: len(whole) * 2 // 3], whole.replace('"', "'")))
    return _miscalled(site, lambda text: broken if text == whole else text, site.say(phrases.PARSE_ERRORS))


def _premature_termination(site: Site) -> Fault | None:
    """A reply that stops, with turns still to go."""
    return Fault([site.reply(phrases.STOPS)], []) if site.before and len(site.after) >= 2 else None


def _looping(site: Site, cycle: list[Turn], times: int) -> Fault:
    turns = _again(cycle * times)
    return Fault([replace(turns[0], heard=site.turn.heard), *turns[1:]], [])


def _repetition(site: Site) -> Fault | None:
    """The last turn's calls are made again and again."""
    if (
        not site.last_calls
        or not site.after
        or any(call.failed or call.delegates for call in site.last_calls)
    ):
        return None
    return _looping(site, site.before[-1:], site.random.randint(3, 12))


def _context_loss(site: Site) -> Fault | None:
    """The agent forgets what it has done, and begins again."""
    if len(site.before) < 4 or not site.after:
        return None
    return _looping(site, site.before[: site.random.randint(3, len(site.before) - 1)], 1)


def _inadequate_check(site: Site) -> Fault | None:
    """A claim of success, straight after an error."""
    failed = any(call.failed for call in site.last_calls)
    return Fault([site.reply(phrases.ASSURANCES)], []) if failed and site.after else None


def _delegation(site: Site) -> Fault | None:
    """Two agents keep handing the same work to each other."""
    pair = site.before[-2:]
    if len({turn.agent for turn in pair}) < 2 or not site.after:
        return None
    return _looping(site, pair, site.random.randint(2, 6))


def _communication(site: Site) -> Fault | None:
    """A handoff leaves out the sentences that hold one of the given values."""
    if not site.after or site.after[0].agent == site.turn.agent:
        return None
    if (value := site.copied(_VALUE, _written(site.turn), site.given)) is None:
        return None

    def without(text: str) -> str:
        return " ".join(sentence for sentence in _SENTENCE_END.split(text) if value not in sentence)

    planted = _swapped(replace(site.turn, text=without(site.turn.text)), value, "")
    receiver = replace(site.after[0], heard=without(site.after[0].heard))
    return Fault([planted], [_swapped(turn, value, "") for turn in (receiver, *site.after[1:])])


def _tool_failure(site: Site) -> Fault | None:
    """A tool goes down. Without a live agent, the run gives up within a few turns."""
    if (call := _working_call(site)) is None or not site.after:
        return None
    broken = replace(call, result=site.say(phrases.OUTAGES), failed=True)

    def spoil(turn: Turn) -> Turn:
        calls = (replace(broken, arguments=c.arguments) if c.tool == call.tool else c for c in turn.calls)
        return replace(turn, calls=tuple(calls))

    rest = [spoil(turn) for turn in site.after[: site.random.randint(0, 4)]]
    return Fault([spoil(site.turn)], [*rest, *_again([site.reply(phrases.STOPS)])], broken)


FAULTS: Final[dict[str, Callable[[Site], Fault | None]]] = {
    "perception.misidentification": _misidentification,
    "reasoning.hallucination": _hallucination,
    "reasoning.inference": _inference,
    "reasoning.calculation": _calculation,
    "reasoning.task_misunderstanding": _task_misunderstanding,
    "planning.goal_drift": _goal_drift,
    "action.tool_parameters": _tool_parameters,
    "action.output_format": _output_format,
    "action.premature_termination": _premature_termination,
    "action.repetition": _repetition,
    "verification.context_loss": _context_loss,
    "verification.inadequate_check": _inadequate_check,
    "coordination.delegation": _delegation,
    "coordination.communication": _communication,
    "environment.tool_failure": _tool_failure,
}
