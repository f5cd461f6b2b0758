"""The address of a trace in the user's tracing tool."""

import re
from urllib.parse import urlsplit

PLACEHOLDER = "{trace_id}"
_EXAMPLE = f"such as http://localhost:16686/trace/{PLACEHOLDER}"


def checked_trace_url(template: str) -> str:
    """A web address with a place for the id. Raises `ValueError` for anything else, such as a script."""
    # Browsers skip spaces and control characters in a scheme, so those are refused outright.
    if not re.fullmatch(r"(?i:https?)://[^/\\\s][^\x00-\x20\x7f]*", template) or not template.isprintable():
        raise ValueError(f"it must be an http:// or https:// address without spaces, {_EXAMPLE}")
    if PLACEHOLDER not in template:
        raise ValueError(f"it must hold {PLACEHOLDER}, {_EXAMPLE}")
    if unknown := set(re.findall(r"\{\w+\}", template)) - {PLACEHOLDER}:
        raise ValueError(f"only {PLACEHOLDER} can be filled in, and not {min(unknown)}")
    if "@" in urlsplit(template).netloc:
        raise ValueError("it must not hold a user name or password, as anyone with the page could read them")
    return template
