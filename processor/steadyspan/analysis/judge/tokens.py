"""Estimates a text's tokens, as no one tokenizer serves all models. bench/judge.py checks it against two."""

import re
from typing import Final

_TOKEN: Final = re.compile(
    r"""
      [A-Za-z]{1,2}(?=[A-Za-z]{0,6}\d)   # Letters among digits, as in a hash, are seldom words.
    | [A-Z]?[a-z]{1,8} | [A-Z]{1,3}
    | \ (?=\d) | \d{1,3}
    | [!-/:-@\[-`{-~]{1,2}
    | [^ ]
    """,
    re.VERBOSE | re.ASCII,
)
_WIDE: Final = re.compile("[\u0800-\u1fff\u2070-\U0010ffff]")  # These often take two tokens or more.


def estimate(text: str) -> int:
    return len(_TOKEN.findall(text)) + (0 if text.isascii() else len(_WIDE.findall(text)))
