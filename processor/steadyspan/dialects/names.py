"""Makes names safe to keep. They reach attributes, metric labels and state files, where no text may go.

A name is cut only where arguments clearly begin, as two real names that are cut alike would count as one.
"""

import re
from typing import Any, Final

MAX_NAME: Final = 200

_SURROGATE = re.compile("[\ud800-\udfff]")
_is_one_word = re.compile(r"[\w.-]++").fullmatch
_HOST = re.compile(r"(?:\w+://)?(?:[^/?#]*@)?([\w.-]{1,200})", re.ASCII)
_CALL = re.compile(r"""["`{<=\n\u201c\u300c]|(?<!\w)'|(?<=\S)[(\[\uff08]|(?<=[\s?])\w+=""")
_ARGUMENTS = re.compile(
    _CALL.pattern
    + r"""
    | \\ | (?<=[\s:])[~.]*/\S | \s\S+/\S+[/.]\w  # A path.
    | \b[a-z]+:// | [a-zA-Z\d.+-]+@[\w-]+\.[a-z]  # An address.
    | [:/]\d+\b | [\s:/](?:[a-zA-Z_.+-]*\d){5}  # A number or an id.
    | [\s:/](?=[\w-]{16})(?=\w*[A-Z-])(?:[a-zA-Z_-]*\d){3}  # A key.
    | (?:\s+\S+){8}  # A sentence.
    """,
    re.VERBOSE,
)


def short_name(value: Any) -> str | None:
    """A name or an id that the application chose, cut to a bounded length, and valid as UTF-8."""
    if isinstance(value, str):
        name = value[:MAX_NAME]
        return (name if name.isascii() else _SURROGATE.sub("\ufffd", name)) or None
    return str(value) if type(value) is int and value.bit_length() <= 128 else None


def tool_name(value: Any, arguments: re.Pattern[str] = _ARGUMENTS) -> str | None:
    """A name without the arguments that a model or an instrumentation may have put after it."""
    name = short_name(value)
    if name is None or name.isidentifier() or _is_one_word(name):
        return name
    found = arguments.search(name.rstrip())
    return (name[: found.start()].rstrip(" :?([_") or None) if found else name


def agent_in_span(value: str | None) -> str | None:
    """An agent's name that was taken from a span's. Almost anything can be one, but for a call."""
    return tool_name(value, _CALL)


def function_name(value: Any) -> str | None:
    """The name in a model's own tool call. Providers allow no spaces in the name of a real function."""
    if type(value) is str and len(value) <= MAX_NAME and value.isidentifier():
        return value
    name = tool_name(value)
    return name and name.strip().partition(" ")[0].rstrip(":")


def host_name(value: Any) -> str | None:
    """The host in an address or a URL, without the password, path or query, any of which may hold a key."""
    found = _HOST.match(value) if isinstance(value, str) else None
    return found and found[1]
