"""Makes names safe to keep. They reach attributes, metric labels and state files, where no text may go.

The less a name's source can be trusted, the plainer the name must be. One that is not keeps its first word.
"""

import re
from typing import Any, Final

MAX_NAME: Final = 200

_SURROGATE = re.compile("[\ud800-\udfff]")
_HOST = re.compile(r"(?:\w+://)?(?:[^/?#]*@)?([\w.-]{1,200})", re.ASCII)
# Anything but spaces and punctuation, as `\w` would leave out the vowel signs of many scripts.
_LETTERS = (
    r"[^\x00-/:-@\[-^`{-\xbf\u2000-\u200b\u200e-\u206f\u3000-\u3003\u3008-\u301f"
    r"\uff01-\uff0f\uff1a-\uff20\uff3b-\uff3e\uff5b-\uff64]++"
)
_IDENTIFIER = re.compile(rf"[@$/.]?{_LETTERS}(?:(?:[./]|[-:]++){_LETTERS})*+")
# After the first word, a dot or a slash is more likely a file or an address, unless as in "UI/UX".
_WORD = rf"\(?(?:[A-Z]+/(?=[A-Z]))?{_LETTERS}(?:[-&'\u2019]{_LETTERS})*+[+#]*[),]?|[-&/]"
_TITLE = re.compile(rf"{_IDENTIFIER.pattern}(?:[&'\u2019]{_LETTERS}|[+#]*),?(?: (?:{_WORD}))*+")
_TOOL_LABEL = re.compile(r"(?:execute_)?tool(?:_call)?:? ", re.IGNORECASE)  # As in "Tool: search".
_ARGUMENTS_OR_PROSE = re.compile(
    r"""
    [="`{\[<;\\\x00-\x1f\u201c\u300c] | (?<!\w)' | \S[(\uff08]  # The syntax of a call.
    | :// | \w@[\w-]+\.[a-z] | \s.*\d{4}  # An address, or a long number.
    | ^[^\s_]*_\S*\s  # Words after a function's name.
    | [.?!\u3002\uff01\uff1f]$ | ^(?:\S+\s+){8}  # A sentence.
    """,
    re.VERBOSE,
)


def short_name(value: Any) -> str | None:
    """A name or an id that the application chose, cut to a bounded length, and valid as UTF-8."""
    if isinstance(value, str):
        name = value[:MAX_NAME]
        return (name if name.isascii() else _SURROGATE.sub("\ufffd", name)) or None
    return str(value) if type(value) is int and value.bit_length() <= 128 else None


def called_name(value: Any) -> str | None:
    """The name by which a tool or a coworker was called. It is mostly real, but a model may make one up."""
    name = short_name(value)
    if name is None or name.isidentifier() or not _ARGUMENTS_OR_PROSE.search(name.strip()):
        return name
    return function_name(name)


def name_in_span(value: str | None) -> str | None:
    """A name taken from a span's name, in which some instrumentations also describe the call."""
    if value is None:
        return None
    label = found[0] if (found := _TOOL_LABEL.match(value)) else ""
    name = called_name(value.removeprefix(label))
    if name and not (name.isidentifier() or _TITLE.fullmatch(name.strip())):
        name = function_name(name)
    return short_name(label + (name or ""))


def function_name(value: Any) -> str | None:
    """The name in a model's own tool call. Providers allow no spaces in the name of a real function."""
    name = short_name(value)
    if name is None or name.isidentifier():
        return name
    first = _IDENTIFIER.match(name.lstrip())
    return first and first[0]


def host_name(value: Any) -> str | None:
    """The host in an address or a URL, without the password, path or query, any of which may hold a key."""
    found = _HOST.match(value) if isinstance(value, str) else None
    return found and found[1]
