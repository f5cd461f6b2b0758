"""Reads a shell command just far enough to know what its exit code and its output can mean."""

import re
from typing import Any, Final

_MAX_COMMAND: Final = 50_000
_MAX_UNQUOTED: Final = 2000
_KEYS: Final = ("command", "cmd", "commands", "script", "keystrokes", "input")
_QUOTED = re.compile(
    r"""
    <<-?\ ?['"]?(\w++).*+(?:\n(?!\1\b).*+)*+(?:\n\1)?  # A here-document.
    | \#(?<!\S\#).*+  # A comment, in which an apostrophe opens nothing.
    | '[^']*+'? | "(?:[^"\\]++|\\(?s:.))*+"? | \\(?s:.)
    """,
    re.VERBOSE,
)
_WRAPPED = re.compile(r"""(?:/usr)?(?:/bin/)?(?:ba|z)?sh -l?c (?:'([^']*+)'|"([^"\\]*+)")""").fullmatch
_SEPARATOR = re.compile(r"&&|\|\||;|\n")
_PROGRAM = (
    # What may come before it.
    r"[\s({!]*+(?:(?:\w++=\S*+|sudo|env|time|timeout \d\S*+|xargs(?: -\S++)*+|do|then) ++)*+"
    r"(?:/usr)?(?:/bin/)?((?:git|docker|kubectl|command) [\w-]++|[^\s|]++)"
)
_GIT_OPTIONS = re.compile(r"git(?: -[Cc] \S++| --no-pager)++")
_first_program = re.compile(_PROGRAM).match
_programs = re.compile(rf"(?:^|\|){_PROGRAM}").findall
# A log, as in `app.log` and `show_logs.py` but not `console.log(`, or code that reads a whole file.
_READS = re.compile(r"(?<![a-z])logs?(?![a-z(])|\.read(?:_text|lines)?\(|readFile")
_SPEAKER = re.compile(r"^(?:/usr)?(?:/bin/)?(\w++): ", re.MULTILINE)


class Command:
    """The shell command in a tool's arguments, without its quoted parts. It is empty if unknown."""

    __slots__ = ("_text", "_whole")

    def __init__(self, arguments: Any) -> None:
        if type(arguments) is dict:
            arguments = next(filter(None, map(arguments.get, _KEYS)), None)
        if type(arguments) is list and all(isinstance(word, str) for word in arguments):
            is_script = len(arguments) == 3 and arguments[1] in ("-c", "-lc")
            arguments = arguments[2] if is_script else " ".join(arguments)
        text = arguments if isinstance(arguments, str) and len(arguments) <= _MAX_COMMAND else ""
        self._whole = text
        if wrapped := _WRAPPED(text):
            text = wrapped[1] or wrapped[2] or ""
        text = _QUOTED.sub(lambda part: "" if part[0][0] == "#" else "_", text)
        text = _GIT_OPTIONS.sub("git", text).strip()
        self._text = text if len(text) <= _MAX_UNQUOTED else ""

    def hides_exit_code(self) -> bool:
        """Whether a program in it can fail while the whole exits with 0."""
        return "|" in self._text or ";" in self._text or "\n" in self._text

    def only_runs(self, programs: frozenset[str]) -> bool:
        """Whether all of its output comes from these programs, as each pipeline starts with one."""
        for pipeline in _SEPARATOR.split(self._text):
            if (first := _first_program(pipeline)) and first[1] not in programs:
                return False
        return bool(self._text)

    def may_quote(self, readers: frozenset[str]) -> bool:
        """Whether some of its output may be what one of these programs, or a script, has read."""
        return bool(readers.intersection(self.programs()) - {"cd"} or _READS.search(self._whole))

    def programs(self) -> list[str]:
        return _programs(_SEPARATOR.sub("|", self._text))

    def last_pipeline(self) -> list[str]:
        """The programs that give it its exit code."""
        return _programs(_SEPARATOR.split(self._text.rstrip(";"))[-1])

    def complains_in(self, output: str) -> bool:
        """Whether a line of the output is the shell's or a program's own, as in `grep: no such file`."""
        return not {"bash", "sh", "zsh", *self.programs()}.isdisjoint(_SPEAKER.findall(output))
