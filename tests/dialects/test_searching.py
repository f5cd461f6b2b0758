"""Searching less finds the same as trying every expression at every place."""

import random
import re

import pytest

from steadyspan.dialects.fingerprint import Masks
from steadyspan.dialects.outcome_table import Mask, load_outcomes
from steadyspan.dialects.searching import Lines, compiled

TABLE = load_outcomes(())


def mixtures(texts):
    choices = random.Random(0).choices
    gaps = ["", " ", "  ", "\n", "\n", ": ", "a", " word "]
    return ["".join(text + choices(gaps)[0] for text in choices(["", *texts], k=3)) for _ in range(500)]


def examples(entries):
    return [text for entry in entries for text in entry.examples + entry.counterexamples]


@pytest.mark.parametrize(
    "expressions",
    [*(entry.match for entry in TABLE.lines + TABLE.details), ["^FAIL", "error"], [r"^.*\n"], ["^(?=E)"]],
)
def test_lines_are_found_as_by_a_full_search(expressions):
    lines, pattern = (
        Lines([expressions]),
        compiled([f"^.*?(?:{one})" if one[0] != "^" else one for one in expressions]),
    )
    for text in mixtures(examples(TABLE.lines + TABLE.details)):
        found = [m.span() for _, matches in lines.find(text) for m in matches]
        assert found == [m.span() for m in pattern.finditer(text)]


@pytest.mark.parametrize("own", [[], [Mask(name="city", match=("Paris", "ord"))]])
def test_masks_apply_wherever_they_match(own):
    entries = [*own, *TABLE.masks]
    masks = Masks(entries)
    pattern = re.compile("|".join(f"(?P<{mask.name}>{'|'.join(mask.match)})" for mask in entries))
    for text in mixtures(["Paris", "12:3", *examples(entries)]):
        assert masks.apply(text).split() == pattern.sub(lambda m: f"<{m.lastgroup}>", text).split()
