"""The format of an outcome table, and its loading. `make docs` makes the reference from its comments."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs

from steadyspan.dialects.table import parse_table, shipped_files
from steadyspan.interrupts import raise_if_interrupt
from steadyspan.settings import SettingsError

Cause = Literal[
    "rate_limit", "unavailable", "timeout", "permission", "missing_dependency", "not_found", "invalid_input",
    "rejected", "check_failed", "context_overflow", "other",
]  # fmt: skip
Phrase = Annotated[str, Meta(pattern=r"\S")]
LowerCase = Annotated[str, Meta(pattern=r"^[^A-Z]+$")]  # It is compared with text in lower case.
_REFERENCE = re.compile(r"(?<!\\)(?:\\\\)*+(?:\\(?![0-7]{3})[1-9]|\(\?\(\w+\))")  # `\1` or `(?(1)a|b)`.


class Pattern(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Regular expressions, of which any may match, with texts that they do and do not match."""

    match: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    counterexamples: tuple[str, ...] = ()

    def check(self) -> None:
        """Raises ValueError if an expression cannot be used."""
        for expression in self.match:
            # They are joined into one, where names would clash and numbers would shift.
            self._check_groups(pattern := _compiled(expression))
            if _REFERENCE.search(expression):
                raise ValueError(f"`{expression}` may have no back-reference")
            if pattern.match(""):
                raise ValueError(f"`{expression}` matches empty text")

    def _check_groups(self, pattern: re.Pattern[str]) -> None:
        if pattern.groupindex:
            raise ValueError(f"`{pattern.pattern}` may have no named group")


class Envelope(Pattern, frozen=True):
    """Lines before or after an output."""

    def _check_groups(self, pattern: re.Pattern[str]) -> None:
        if pattern.groups > ("code" in pattern.groupindex) or "(?P=" in pattern.pattern:
            raise ValueError(f"`{pattern.pattern}` may have no group but `(?P<code>...)` and `(?:...)`")


class Rule(Pattern, frozen=True, kw_only=True):
    """A shape of text that tells an outcome."""

    outcome: Literal["ok", "failed", "pending"] = "failed"
    cause: Cause | None = None  # If None, the message decides.
    tools: str = ""  # It holds only for tools whose name has a match for this.
    needs: tuple[LowerCase, ...] = ()  # It holds only in a text that has one of these words.
    within: int | None = None  # It shows a failure only if at most this many lines follow it.
    certain: bool = False  # It holds even after exit code 0, and in what a reading tool returns.
    # For `lines`: `match` keeps the message unmasked, `exception` marks one, and `details` uses that list.
    message: Literal["line", "match", "exception", "details"] = "line"

    def check(self) -> None:
        super().check()
        _compiled(self.tools)


class CauseRule(Pattern, frozen=True, kw_only=True):
    """What the message of a failure says, in lower case, when it has this cause."""

    cause: Cause
    phrases: tuple[Phrase, ...] = ()  # Plain text that, in a one-line result, is enough to show a failure.
    vague: bool = False  # It does not hold for an exception in the agent's own code.


class Mask(Pattern, frozen=True, kw_only=True):
    """A part of a message that varies."""

    name: str  # The part becomes `<name>`.
    is_value: bool = False  # It is kept where it tells how a check failed.


class OutcomeTable(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Within each list, the first entry that matches wins, and the user's come before the shipped ones.

    The expressions run inside the application, so keep them free of nested repeats.
    """

    # Whole lines around the output. A group named `code` is the exit code.
    envelopes: tuple[Envelope, ...] = ()
    # The start of the output. One that says `ok` or `pending` outranks all else.
    openings: tuple[Rule, ...] = ()
    lines: tuple[Rule, ...] = ()  # Lines anywhere in a command's output. A group holds the message.
    details: tuple[Pattern, ...] = ()  # The lines of a failed check that go into its fingerprint.
    complaints: tuple[Rule, ...] = ()  # The start of a user message that a validator or a harness wrote.
    causes: tuple[CauseRule, ...] = ()  # What a failure's message says of its cause.
    masks: tuple[Mask, ...] = ()  # The parts of a message that vary.
    generic: tuple[Pattern, ...] = ()  # Whole messages that say only that something failed.
    command_tools: tuple[Pattern, ...] = ()  # Tools that run commands. Names are in lower case, with spaces.
    reading_tools: tuple[Pattern, ...] = ()  # Tools that return fetched text.
    # Tools that only look something up. The `failed` status of a record that they return is not theirs.
    lookup_tools: tuple[Pattern, ...] = ()
    waiting_tools: tuple[Pattern, ...] = ()  # Tools that wait.
    reading_programs: tuple[str, ...] = ()  # Their output is what they read, so it may mention errors.
    searching_programs: tuple[str, ...] = ()  # The same, and exit code 1 says that they found nothing.
    running_programs: tuple[str, ...] = ()  # They run the agent's own code.
    utility_programs: tuple[str, ...] = ()  # Their failure is never a failed check.
    exit_code_keys: tuple[str, ...] = ()  # JSON fields that hold an exit code.
    status_keys: tuple[str, ...] = ()  # Those that hold a status.
    success_keys: tuple[str, ...] = ()  # Those that say whether it worked.
    timeout_keys: tuple[str, ...] = ()  # Those that say whether it timed out.
    message_keys: tuple[str, ...] = ()  # Those that hold the message.
    failed_statuses: tuple[LowerCase, ...] = ()  # Statuses of a failure.
    pending_statuses: tuple[LowerCase, ...] = ()  # Statuses of work that goes on.


def load_outcomes(paths: Iterable[str]) -> OutcomeTable:
    """One table, in which the user's entries come before the shipped ones."""
    tables = [*map(_users_table, paths), *_shipped()]
    return OutcomeTable(
        **{
            field.name: tuple(entry for table in tables for entry in getattr(table, field.name))
            for field in structs.fields(OutcomeTable)
        }
    )


def expressions(patterns: Iterable[Pattern]) -> list[str]:
    return [expression for pattern in patterns for expression in pattern.match]


def _compiled(expression: str) -> re.Pattern[str]:
    try:
        re.compile(f"(?:{expression})")  # A flag such as `(?i)` cannot stand inside a joined expression.
        return re.compile(expression)
    except (re.error, OverflowError, Warning) as error:
        raise_if_interrupt(error)
        reason = error.msg if isinstance(error, re.error) else error
        raise ValueError(f"`{expression}` is not a regular expression: {reason}") from None


def _users_table(path: str) -> OutcomeTable:
    table = parse_table(file := Path(path), OutcomeTable, "outcome table")
    for name, entries in structs.asdict(table).items():
        for number, entry in enumerate(entries):
            try:
                if isinstance(entry, Pattern):
                    entry.check()
            except (ValueError, RecursionError) as error:
                raise_if_interrupt(error)
                raise SettingsError(
                    f"cannot read outcome table {file}: {error} - at `{name}[{number}]`"
                ) from None
    return table


@cache
def _shipped() -> list[OutcomeTable]:
    """The tests check their expressions, which takes many times as long as reading them."""
    return [parse_table(file, OutcomeTable, "outcome table", True) for file in shipped_files("outcomes")]
