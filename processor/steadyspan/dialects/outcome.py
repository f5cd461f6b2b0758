"""Decides what happened to a call. docs/reference/verdicts.md gives the order of the evidence."""

import re
from copy import copy
from functools import cache, lru_cache
from typing import Any, Final, Self

from steadyspan.dialects.commands import Command
from steadyspan.dialects.failure import Explainer, Failure, Openings, Rules
from steadyspan.dialects.fingerprint import fingerprint, is_echo, values_in, without_arguments
from steadyspan.dialects.outcome_table import OutcomeTable, Rule, expressions, load_outcomes
from steadyspan.dialects.payload import Payload
from steadyspan.dialects.results import HEAD, Envelopes, ends
from steadyspan.dialects.searching import Patterns, compiled, either
from steadyspan.dialects.step import FAILED, GENERIC_ERROR, NO_OUTPUT, OK, PENDING, UNKNOWN, Step

_OUTCOMES: Final = {"ok": OK, "failed": FAILED, "pending": PENDING}
_ORDINARY, _LOOKUP, _READING, _COMMAND, _WAITING = range(5)  # Kinds of tool. The last two run commands.
_SHORT: Final = 300  # A result of this length is the tool's own word, rather than something that it fetched.
_FIRST_CLAUSE: Final = 100
_LEAST_OUTPUT: Final = 4  # Less is a line break, or the echo of a key such as ^C.
_SCANNED_HEAD, _SCANNED_TAIL = 1000, 1200
_FOUND_NOTHING: Final = (1, 123)  # From grep and its like, and from xargs running them.
_BROKEN_PIPE: Final = 141
_CLAUSE_END = re.compile(r"[.!?;:] |[\n。：]")
_QUOTED = re.compile(r"""'(?<!\w')[^']*'|"[^"]*"|`[^`]*`""")
# Data, or a receipt such as "Closed the ticket as not found".
_NO_STATEMENT = re.compile(r"^[{\[<#]|^\W*+(?:successfully|(?!timed|requested|specified)[a-z]+ed)\b| as ")
_NEGATION = re.compile(r"(?:no|none|nothing|zero|0) ")  # As in "No requests timed out".


class Classifier:
    """Sets a step's outcome, cause and fingerprint. It keeps no text, so threads can share it."""

    def __init__(self, table: OutcomeTable) -> None:
        self._envelopes, self._explainer = Envelopes(table), Explainer(table)
        self._openings, self._complaints = self._explainer.openings, Openings(table.complaints)
        self._lines = Rules(table.lines)
        self._unfailed_lines = Rules([rule for rule in table.lines if rule.outcome != "failed"])
        phrases = [phrase.lower() for rule in table.causes for phrase in rule.phrases]
        self._phrase = Patterns([either(map(re.escape, phrases))]).search
        self._phrase_starts = frozenset(phrase.partition(" ")[0] for phrase in phrases)
        self._reading_programs = frozenset(table.reading_programs + table.searching_programs)
        self._searching_programs = frozenset(table.searching_programs)
        kinds = {
            _WAITING: table.waiting_tools,
            _COMMAND: table.command_tools,
            _READING: table.reading_tools,
            _LOOKUP: table.lookup_tools,
        }
        self._kinds = {kind: compiled(expressions(patterns)) for kind, patterns in kinds.items()}
        self._kind = lru_cache(1024)(self._kind_of)
        self._messages: dict[int, str] | None = None

    def keeping(self, messages: dict[int, str]) -> Self:
        """A copy that also puts each failure's masked message in `messages`, under its fingerprint."""
        twin = copy(self)
        twin._messages = messages
        return twin

    def tool_call(
        self, step: Step, arguments: Any, result: Payload, error: str | None, hint: str, code: int | None
    ) -> None:
        """`error` is None unless the span says that it failed. `hint` is the error's type."""
        text, is_flagged, _, value = result
        if text is None and error is None and code is None and not is_flagged:
            return
        tool, stated = step.tool or "", FAILED if is_flagged else UNKNOWN
        kind = self._kind(tool)
        if type(value) is dict and text:
            is_lookup = kind == _LOOKUP
            text, stated, own_code, status = self._envelopes.open(
                value, text, stated, error is not None, is_lookup
            )
            code, hint = own_code if code is None else code, hint or status
        output, own_code = self._envelopes.strip(text) if text else ("", None)
        if code is None and (kind != _READING or error is not None or len(output) <= _SHORT):
            code = own_code
        if error and code is None:
            output, code = self._envelopes.strip(error)
        elif error and not output:
            output = self._envelopes.strip(error)[0]

        if code is not None and len(output) < _LEAST_OUTPUT:
            step.flags |= NO_OUTPUT
        openings = self._openings.at_start(tool, output, HEAD)
        opening = self._opening(openings, output, arguments, kind) if openings else None
        if opening and opening.outcome != "failed":
            step.outcome = _OUTCOMES[opening.outcome]
        elif stated:
            step.outcome = stated
        elif code:
            step.outcome = self._after_exit(tool, output, Command(arguments), kind, code, opening)
        elif (code is None and (error is not None or opening)) or (opening and opening.certain):
            step.outcome = FAILED
        else:
            step.outcome = self._by_text(tool, output, arguments, kind, code)
        if step.outcome == FAILED:
            is_command = kind >= _COMMAND or code is not None
            hint = f"exit code {code}" if code else hint
            failure = self._explainer.explain(tool, output, arguments, is_command, hint)
            if kind == _WAITING and failure.cause == "timeout" and not code and len(output) <= _SHORT:
                step.outcome = PENDING
            else:
                self._fail(step, failure)

    def model_call(self, step: Step, error: str, hint: str) -> None:
        """For a model call that failed."""
        self._fail(step, self._explainer.explain("", error, None, False, hint))

    def complaint(self, text: str) -> tuple[str, int] | None:
        """The cause and the fingerprint, if a user message reads as a validator's or a harness's error."""
        start = text[:_SHORT].lstrip()
        if not (rules := self._complaints.at_start("", start, _SHORT)):
            return None
        output, code = self._envelopes.strip(text.lstrip())
        failure = self._explainer.explain("", output, None, code is not None)
        cause = rules[0].cause or failure.cause
        found = fingerprint(None, cause, failure.message)
        if self._messages is not None:
            self._messages[found] = failure.message
        return cause, found

    def _fail(self, step: Step, failure: Failure) -> None:
        step.outcome, step.cause = FAILED, failure.cause
        step.fingerprint = fingerprint(step.tool, failure.cause, failure.message)
        if failure.is_generic:
            step.flags |= GENERIC_ERROR
        if self._messages is not None:
            self._messages[step.fingerprint] = failure.message

    def _kind_of(self, tool: str) -> int:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", tool).lower()
        return next((kind for kind, pattern in self._kinds.items() if pattern.search(words)), _ORDINARY)

    def _opening(self, rules: list[Rule], output: str, arguments: Any, kind: int) -> Rule | None:
        """The rule for how the output starts, unless that is only what the tool read or was told to say."""
        if rules[0].certain:
            return rules[0]
        if len(output) <= _SHORT:
            is_quoted = is_echo(output, values_in(arguments))
        else:
            is_quoted = kind == _READING or Command(arguments).only_runs(self._reading_programs)
        return next((rule for rule in rules if rule.certain or not is_quoted), None)

    def _after_exit(
        self, tool: str, output: str, command: Command, kind: int, code: int, opening: Rule | None
    ) -> int:
        """A command failed unless its exit code only says that it found nothing, or is still waiting."""
        text = ends(output)
        only_reads = command.only_runs(self._reading_programs)
        searches = self._searching_programs.intersection
        if code not in _FOUND_NOTHING:
            is_harmless = code == _BROKEN_PIPE
        elif only_reads:
            is_harmless = bool(searches(command.programs()) or (text and len(command.last_pipeline()) > 1))
        else:
            is_harmless = not text and bool(kind == _READING or searches(command.last_pipeline()))
        if not (is_harmless or any(self._unfailed_lines.anywhere(tool, text))):
            return FAILED
        report = next((rule for rule, _ in self._lines.anywhere(tool, text)), None)
        if report and report.outcome != "failed":
            return _OUTCOMES[report.outcome]
        shown = opening or report
        is_shown = command.complains_in(text) or (shown and (shown.certain or not only_reads))
        return OK if is_harmless and not is_shown else FAILED

    def _by_text(self, tool: str, output: str, arguments: Any, kind: int, code: int | None) -> int:
        """With no exit code, or 0. Exit code 0 is believed unless the command can hide a failure."""
        if code is None and len(output) <= _SHORT and self._states_failure(output, arguments):
            return FAILED
        is_command = kind >= _COMMAND or code is not None
        if not is_command and (kind == _READING or output.find('  File "', -_SCANNED_TAIL) < 0):
            return OK
        text = ends(output, _SCANNED_HEAD, _SCANNED_TAIL)
        command = None
        for rule, found in self._explainer.reports.anywhere(tool, text) if output else ():
            lines_after = text.count("\n", found.end())
            if rule.within is not None and lines_after > rule.within:
                continue
            command = command or Command(arguments)
            is_doubted = rule.certain or code is None or command.hides_exit_code()
            if is_doubted or (not lines_after and self._is_own_script(command)):
                is_read = command.only_runs(self._reading_programs)
                if is_read and (len(output) > _SHORT or not command.complains_in(output)):
                    return OK
                return _OUTCOMES[rule.outcome]
        return OK

    def _is_own_script(self, command: Command) -> bool:
        """A script may catch its error, print it last, and exit with 0. But a log may end in one too."""
        is_script = self._explainer.runs_own_code(command.last_pipeline())
        return is_script and not command.may_quote(self._reading_programs)

    def _states_failure(self, output: str, arguments: Any) -> bool:
        """Whether a short result's first clause has a phrase such as "permission denied"."""
        lower = _plain(output[:_FIRST_CLAUSE])
        if lower.isascii() and self._phrase_starts.isdisjoint(lower.split()):
            return False
        clause = _CLAUSE_END.split(_QUOTED.sub("", lower), 1)[0]
        if not (found := self._phrase(clause)) or _NEGATION.match(clause, 0, found.start()):
            return False
        if _NO_STATEMENT.search(clause) or is_echo(output, values := values_in(arguments)):
            return False
        return bool(self._phrase(_plain(without_arguments(output, values, words=False))))


def _plain(text: str) -> str:
    return text.lower().replace("\u2019", "'")


def classifier(paths: tuple[str, ...] = ()) -> Classifier:
    """One with the shipped tables and the user's."""
    return Classifier(load_outcomes(paths)) if paths else _standard()


@cache
def _standard() -> Classifier:
    return Classifier(load_outcomes(()))
