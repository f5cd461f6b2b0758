"""Reads a shell command just far enough to know what its exit code and its output can mean."""

import re
from typing import Any, Final

_MAX_COMMAND: Final = 4000
_KEYS: Final = ("command", "cmd", "commands", "script", "keystrokes", "input")
_QUOTED = re.compile(r"""<<-? ?['"]?(\w++)(?s:.*?)(?:\n\1\b|\Z)|'[^']*+'?|"(?:[^"\\]|\\.)*+"?|\\(?s:.)""")
_SEPARATOR = re.compile(r"&&|\|\||[;\n]")
_PROGRAM = re.compile(
    r"[\s({!]*+(?:(?:\w++=\S*+|sudo|time|xargs(?: -\S++)*+|do|then) ++)*+(git [\w-]++|\S*+)"
)
_HIDES_EXIT_CODE = re.compile(r"[|;\n]")


class Command:
    """The pipelines in a tool's arguments, each as the names of its programs. There are none if unknown."""

    def __init__(self, arguments: Any) -> None:
        if isinstance(arguments, dict):
            arguments = next((arguments[key] for key in _KEYS if key in arguments), None)
        if isinstance(arguments, list | tuple) and all(isinstance(word, str) for word in arguments):
            is_script = len(arguments) == 3 and arguments[1] in ("-c", "-lc")
            arguments = arguments[2] if is_script else " ".join(arguments)
        text = _QUOTED.sub("_", arguments[:_MAX_COMMAND]).strip() if isinstance(arguments, str) else ""
        self.hides_exit_code = bool(_HIDES_EXIT_CODE.search(text))
        """Whether a program in it can fail while the whole exits with 0."""
        self.pipelines = [
            [_program(part) for part in pipeline.split("|")]
            for pipeline in _SEPARATOR.split(text)
            if pipeline.strip()
        ]

    def only_runs(self, programs: frozenset[str]) -> bool:
        """Whether all of its output comes from these programs."""
        return bool(self.pipelines) and all(pipeline[0] in programs for pipeline in self.pipelines)


def _program(command: str) -> str:
    found = _PROGRAM.match(command)
    return found[1].rpartition("/")[2] if found else ""
