"""Finds the telling message of a call that is known to have failed, and its cause."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Final, NamedTuple

from steadyspan.dialects.commands import Command
from steadyspan.dialects.fingerprint import Masks, values_in, without_arguments
from steadyspan.dialects.outcome_table import Cause, CauseRule, OutcomeTable, Rule, expressions
from steadyspan.dialects.results import ends
from steadyspan.dialects.searching import Lines, Patterns, either

_MAX_MESSAGE: Final = 300
_MAX_LINE: Final = 600
_LONG_RESULT: Final = 1000
_MAX_DETAILS: Final = 20
_MAX_ECHO: Final = 50_000
_LABEL = re.compile(
    r"(?:(?i:error(?: executing tool)?|exception) ?:\s*+|#++ (?:Error|Result)\n|Usage: .*+\n(?=Error))++"
)
_ERROR_TAG = re.compile(r"</?\w{0,20}error>")
# In a repr or in JSON, the message itself is in quotes, and must not be masked as a value.
_QUOTED_MESSAGE = re.compile(
    r"""(Error\(|Exception\(|message['"]: ?|error['"]: ?|detail['"]: ?)(['"])(.*?)\2"""
)
# A name says nothing of the cause, as in `src/throttle.py` or "name 'rate_limit' is not defined".
_PATH = re.compile(r"(?<![\w./@~-])(?:[.~]*+/[\w./@-]++|[\w.@-]++/[\w./@-]*\.[a-z]++)")
_QUOTED_NAME = re.compile(r"""(['"`])(?<!['"]: .)(?<!['"]:.)[\w.]++\1""")
_NAMED = re.compile(
    r"((?:no such|unknown|unrecognized|invalid|missing|required) "
    r"(?:table|column|parameter|argument|option|field|value for):?|undefined:) [\w.-]++"
)
# A mistake in a program, whatever names and values it quotes. Node's `fetch` throws this for an outage.
_MISTAKE = re.compile(r"(?:name|reference|attribute|type|key|syntax|assertion)error\b(?!: fetch failed)")
# Other ways to introduce an HTTP status than those that the table knows.
_BEFORE_STATUS = re.compile(r"(?:://\S{1,300}:|status of|responded with) (?=[45]\d\d\b)")
_LETTER = re.compile(r"[^\W\d_]")
_ERROR_WORD = re.compile(r"error|fail|fatal|cannot|can't|could not|unable|invalid|denied|not found|no such")


class Failure(NamedTuple):
    cause: str
    message: str  # Without its varying parts. It is still the user's text, so only reports may show it.
    is_generic: bool  # The message cannot tell this failure from another.


class Openings(Patterns):
    """Rules for the start of a text."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        super().__init__(expressions(rules))
        self._rules = [rule for rule in rules for _ in rule.match]

    def at_start(self, tool: str, text: str, end: int) -> list[Rule]:
        """The rules that match, if the text is cut at `end`. No cut may fall within the sieve's reach."""
        found = []
        for number, pattern in self.marked(marks) if (marks := self.marks_at_start(text)) else ():
            if pattern.match(text, 0, end) and _is_for(rule := self._rules[number], tool):
                found.append(rule)
        return found


class Rules:
    """Rules for the lines of a text."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules, self._lines = rules, Lines([rule.match for rule in rules])

    def anywhere(self, tool: str, text: str) -> Iterator[tuple[Rule, re.Match[str]]]:
        """The rules that match in a text, each with its first match, or its last if it has `within`."""
        for number, matches in self._lines.find(text):
            rule = self._rules[number]
            found = next(matches, None)
            if found and _is_for(rule, tool) and _has_needs(rule, found):
                yield rule, found if rule.within is None else [found, *matches][-1]


class Causes:
    """Finds a message's cause."""

    def __init__(self, rules: Sequence[CauseRule]) -> None:
        pairs = [(rule, one) for rule in rules for one in cause_expressions(rule)]
        self._rules, self._patterns = [rule for rule, _ in pairs], Patterns([one for _, one in pairs])

    def find(self, message: str, is_own_code: bool = False) -> Cause | None:
        lower = message[:_MAX_LINE].lower().replace("\u2019", "'")
        if is_own_code and _MISTAKE.match(lower):
            return None
        lower = _NAMED.sub(r"\1 _", _BEFORE_STATUS.sub(" status ", lower))
        if "/" in lower:
            lower = _PATH.sub("_", lower)
        nameless = _QUOTED_NAME.sub("_", lower)
        cause = self._first(nameless, is_own_code)
        # If nothing else tells the cause, the word in a tool's quotes may be an error's code.
        return cause if cause or is_own_code or nameless == lower else self._first(lower, False)

    def _first(self, lower: str, is_own_code: bool) -> Cause | None:
        first = len(rules := self._rules)
        for place, marks in self._patterns.hits(lower):
            for number, pattern in self._patterns.marked(marks):
                if (
                    number < first
                    and not (is_own_code and rules[number].vague)
                    and pattern.match(lower, place)
                ):
                    first = number
        return rules[first].cause if first < len(rules) else None


class Explainer:
    """It keeps no text, so threads can share it."""

    def __init__(self, table: OutcomeTable) -> None:
        self.openings = Openings(table.openings)
        # Without an exit code to explain, a row that says "pending" may be any record's status.
        self.reports = Rules([rule for rule in table.lines if rule.outcome != "pending" or rule.certain])
        self._details = Lines([expressions(table.details)])
        self._cause = Causes(table.causes).find
        self._masks = Masks(table.masks)
        self._check_masks = Masks([mask for mask in table.masks if not mask.is_value])
        self._running_programs = frozenset(table.running_programs)
        self._utility_programs = frozenset(table.utility_programs)
        self._is_generic = Patterns([rf"(?:{either(expressions(table.generic))})\Z"]).is_whole

    def explain(self, tool: str, output: str, arguments: Any, is_command: bool, hint: str = "") -> Failure:
        """`hint` is what else may show the cause, such as the error's type or the exit code."""
        text = ends(output).lstrip()
        openings = self.openings.at_start(tool, text, len(text))
        stated = next((rule.cause for rule in openings if rule.cause), None)
        if not stated:
            if failure := self._reported(tool, text, arguments, is_command):
                return failure
            if is_command:
                return self._of_command(self._telling_line(text), text, arguments, hint)
        # An echoed argument may have many lines, so it goes before the first line is taken.
        values = values_in(arguments)
        echoless = ends(without_arguments(output[:_MAX_ECHO], values, words=False)).lstrip()
        line = _first_line(echoless)
        cause = stated or self._cause(f"{line} {hint}")
        if not cause and len(output) > _LONG_RESULT and not _ERROR_WORD.search(line.lower()):
            return self._failure("other", hint)  # It is what the tool fetched, and no message.
        return self._failure(cause or self._cause(echoless) or "other", self._masked(line, values) or hint)

    def runs_own_code(self, programs: list[str]) -> bool:
        return not self._running_programs.isdisjoint(programs)

    def _reported(self, tool: str, text: str, arguments: Any, is_command: bool) -> Failure | None:
        """The failure in the first kind of line that a rule knows."""
        for rule, found in self.reports.anywhere(tool, text):
            if rule.outcome != "failed":
                continue
            line = _message(found)
            if rule.message == "details":
                return self._failure(rule.cause or "check_failed", self._how_it_failed(text))
            if rule.message == "match":
                return self._failure(rule.cause or "other", line)
            if rule.message == "exception" and is_command:
                masks = self._check_masks if line.startswith("Assert") else self._masks
                return self._failure(self._cause(line, True) or "check_failed", masks.apply(line[:_MAX_LINE]))
            if rule.cause or rule.message == "exception":  # The tool's own exception says what it refused.
                return self._failure(
                    rule.cause or self._cause(line) or "other", self._masked(line, values_in(arguments))
                )
            if is_command:
                return self._of_command(line, text, arguments, "")
        return None

    def _of_command(self, line: str, text: str, arguments: Any, hint: str) -> Failure:
        programs = Command(arguments).last_pipeline()
        if programs and programs[-1].partition(" ")[0] in self._utility_programs:
            # No check ran, and the reason may be a few lines before or after the error.
            cause = self._cause(f"{line} {text[-_MAX_MESSAGE:]} {hint}")
            return self._failure(cause or "other", self._masked(line) or hint)
        is_own_code = self.runs_own_code(programs)
        cause = self._cause(f"{line} {hint}", is_own_code) or self._cause(text[-_MAX_MESSAGE:], True)
        return self._failure(cause or ("check_failed" if line else "other"), self._masked(line) or hint)

    def _telling_line(self, text: str) -> str:
        """The last line of a command's output that speaks of an error, or else its last line."""
        last = ""
        for line in reversed(text.splitlines()):
            # An indented line belongs to another, as in a listing or a harmless start-up traceback.
            is_error = line[:2] != "  " and _ERROR_WORD.search(line.lower())
            if (is_error or not last) and _LETTER.search(line) and not self._is_generic(line.strip()):
                last = line
                if is_error:
                    break
        return _first_line(last)

    def _masked(self, line: str, values: Sequence[str] = ()) -> str:
        line = _QUOTED_MESSAGE.sub(r"\1\3", line[:_MAX_LINE])
        return self._masks.apply(without_arguments(line, values))

    def _how_it_failed(self, text: str) -> str:
        """Which checks failed and how, in no order, as tests may run side by side."""
        lines = [found[0] for _, matches in self._details.find(text) for found in matches]
        lines = lines or text.splitlines()[-5:]
        different = {line[:_MAX_MESSAGE] for line in lines[: 5 * _MAX_DETAILS]}
        masked = set(map(self._check_masks.apply, different))
        return "\n".join(sorted(masked - {""})[:_MAX_DETAILS])

    def _failure(self, cause: str, message: str) -> Failure:
        message = message if "\n" in message else message[:_MAX_MESSAGE]
        return Failure(cause, message, not message or self._is_generic(message))


def cause_expressions(rule: CauseRule) -> list[str]:
    return [*rule.match, either(re.escape(phrase.lower()) for phrase in rule.phrases)]


def _is_for(rule: Rule, tool: str) -> bool:
    return not rule.tools or re.search(rule.tools, tool, re.IGNORECASE) is not None


def _has_needs(rule: Rule, found: re.Match[str]) -> bool:
    """The match itself is tried first, as it is short and nearly always has the word."""
    texts = map(str.lower, (found[0], found.string))
    return not rule.needs or any(any(map(text.__contains__, rule.needs)) for text in texts)


def _message(found: re.Match[str]) -> str:
    """A rule's last group that took part, or else all that it matched."""
    return found[found.lastindex or 0].strip()


def _first_line(text: str) -> str:
    """A line that ends in a colon only introduces the next."""
    if label := _LABEL.match(text):
        text = text[label.end() :]
    first = ""
    while text:
        part, _, text = text.lstrip().partition("\n")
        for line in filter(None, map(str.strip, _ERROR_TAG.sub("", part).splitlines())):
            if first:
                return f"{first} {line}"
            if not (first := line).endswith((":", "{", "：")):
                return first
    return first
