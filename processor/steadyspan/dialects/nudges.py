"""Tells our own nudges from what the user says, so that they do not pass for a new request."""

from typing import Final

NUDGE_ENDING: Final = " (Automatic note from steadyspan.)"


def is_nudge(text: object) -> bool:
    """Whether a text is one nudge and no more. A framework may have joined it to the user's own lines."""
    return isinstance(text, str) and text.endswith(NUDGE_ENDING) and "\n" not in text
