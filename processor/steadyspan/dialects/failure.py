"""Finds the telling message of a call that is known to have failed, and its cause."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from steadyspan.dialects.fingerprint import Masks, without_arguments
from steadyspan.dialects.outcome_table import CauseRule, OutcomeTable, Rule, expressions
from steadyspan.dialects.results import ends

_MAX_MESSAGE: Final = 300
_MAX_DETAILS: Final = 20
_MAX_ECHO: Final = 50_000
_LABEL = re.compile(r"(?:(?i:error|exception) ?:\s*|<\w*error>\s*)*+")
_SPEAKS_OF_ERROR = re.compile(
    r"error|fail|fatal|cannot|can't|could not|unable|invalid|denied|not found|no such"
)


class Failure(NamedTuple):
    cause: str
    message: str  # Without its varying parts. It is still the user's text, so only reports may show it.
    is_generic: bool  # The message cannot tell this failure from another.


class Rules:
    """A list of rules, compiled."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [(rule, re.compile(rule.tools, re.IGNORECASE), compiled(rule.match)) for rule in rules]
        self._words = tuple({word for rule in rules for word in rule.needs or ("",)})

    def at_start(self, tool: str, text: str) -> Iterator[Rule]:
        """The rules that match the start of a text."""
        return (rule for rule, tools, pattern in self._rules if pattern.match(text) and tools.search(tool))

    def anywhere(self, tool: str, text: str) -> Iterator[tuple[Rule, list[re.Match[str]]]]:
        """The rules that match in a text, with their matches."""
        lower = text.lower()
        if words := {word for word in self._words if word in lower}:
            for rule, tools, pattern in self._rules:
                is_worth_it = not words.isdisjoint(rule.needs or ("",)) and tools.search(tool)
                if is_worth_it and (found := list(pattern.finditer(text))):
                    yield rule, found


class Explainer:
    """It holds no state, so threads can share it."""

    def __init__(self, table: OutcomeTable) -> None:
        self.openings, self.lines = Rules(table.openings), Rules(table.lines)
        self._details = compiled(expressions(table.details))
        self._causes = [(rule, _cause_pattern(rule)) for rule in table.causes]
        self._masks = Masks(table.masks)
        self._check_masks = Masks([mask for mask in table.masks if not mask.is_value])
        self._is_generic = compiled(expressions(table.generic)).fullmatch

    def explain(self, tool: str, output: str, arguments: Any, is_command: bool, hint: str = "") -> Failure:
        """`hint` is what else may show the cause, such as the error's type or the exit code."""
        text = ends(output).lstrip()
        stated = next((rule.cause for rule in self.openings.at_start(tool, text) if rule.cause), None)
        for rule, found in () if stated else self.lines.anywhere(tool, text):
            if rule.outcome != "failed" or not (is_command or rule.message != "line" or rule.within):
                continue
            line = _message(found[0] if rule.within is None else found[-1])
            if rule.message == "details":
                return self._failure(rule.cause or "check_failed", self._how_it_failed(text))
            if rule.message == "match":
                return self._failure(rule.cause or "other", line)
            is_own_code = is_command and rule.cause == "check_failed"
            cause = self.cause(line, is_own_code) or (rule.cause if is_command else None) or "other"
            if line.startswith("Assert"):
                return self._failure(cause, self._check_masks.apply(line))
            return self._failure(cause, self._masked(line, None if is_command else arguments))
        if is_command and not stated:
            line = _telling_line(text)
            cause = self.cause(line) or self.cause(hint) or self.cause(text[-_MAX_MESSAGE:], True)
            return self._failure(cause or ("check_failed" if line else "other"), self._masked(line) or hint)
        # An echoed argument may have many lines, so it goes before the first line is taken.
        echoless = ends(without_arguments(output[:_MAX_ECHO], arguments, words=False)).lstrip()
        line = _first_line(echoless)
        cause = stated or self.cause(f"{line} {hint}") or self.cause(echoless[: 2 * _MAX_MESSAGE])
        return self._failure(cause or "other", self._masked(line, arguments) or hint)

    def cause(self, message: str, is_own_code: bool = False) -> str | None:
        lower = message[: 3 * _MAX_MESSAGE].lower()
        fitting = (rule for rule, pattern in self._causes if pattern.search(lower))
        return next((rule.cause for rule in fitting if not (is_own_code and rule.vague)), None)

    def _masked(self, line: str, arguments: Any = None) -> str:
        return self._masks.apply(without_arguments(line[: 3 * _MAX_MESSAGE], arguments))

    def _how_it_failed(self, text: str) -> str:
        """Which checks failed and how, in no order, as tests may run side by side."""
        lines = [found[0] for found in self._details.finditer(text)] or text.splitlines()[-5:]
        masked = {self._check_masks.apply(line[:_MAX_MESSAGE]) for line in lines[: 5 * _MAX_DETAILS]}
        return "\n".join(sorted(masked - {""})[:_MAX_DETAILS])

    def _failure(self, cause: str, message: str) -> Failure:
        message = message if "\n" in message else message[:_MAX_MESSAGE]
        return Failure(cause, message, not message or bool(self._is_generic(message)))


def compiled(patterns: Sequence[str]) -> re.Pattern[str]:
    """One expression that matches what any of these does. `^` and `$` are the ends of a line."""
    return re.compile("|".join(patterns) or "(?!)", re.MULTILINE)


def _cause_pattern(rule: CauseRule) -> re.Pattern[str]:
    return compiled([*rule.match, *(re.escape(phrase.lower()) for phrase in rule.phrases)])


def _message(found: re.Match[str]) -> str:
    """A rule's last group that took part, or else all that it matched."""
    return found[found.lastindex or 0].strip()


def _first_line(text: str) -> str:
    """A line that ends in a colon only introduces the next."""
    lines = filter(None, map(str.strip, _LABEL.sub("", text, count=1).splitlines()))
    first = next(lines, "")
    return f"{first} {next(lines, '')}".strip() if first.endswith((":", "{", "：")) else first


def _telling_line(text: str) -> str:
    """The first line of a command's output that speaks of an error, or else the last."""
    lines = [line for line in text.splitlines() if _has_letters(line)]
    at = next((at for at, line in enumerate(lines) if _SPEAKS_OF_ERROR.search(line.lower())), -1)
    return _first_line("\n".join(lines[at:][:2]))


_has_letters = re.compile(r"[^\W\d_]").search
