"""Every entry of the shipped outcome tables matches its examples, and none of its counterexamples."""

import re

import pytest

from steadyspan.dialects.failure import Rules, cause_expressions
from steadyspan.dialects.outcome_table import Pattern, load_outcomes

TABLE = load_outcomes(())
WAYS = {"envelopes": re.fullmatch, "generic": re.fullmatch, "openings": re.match, "complaints": re.match}


def matches(section, entry, text):
    if section == "lines":
        return any(Rules([entry]).anywhere("", text))
    if section == "causes":
        return any(re.search(one, text.lower(), re.MULTILINE) for one in cause_expressions(entry))
    return any(WAYS.get(section, re.search)(pattern, text, re.MULTILINE) for pattern in entry.match)


ENTRIES = [
    pytest.param(section, entry, id=f"{section}-{number}")
    for section in TABLE.__struct_fields__
    for number, entry in enumerate(getattr(TABLE, section))
    if isinstance(entry, Pattern)
]


@pytest.mark.parametrize(("section", "entry"), ENTRIES)
def test_an_entry_matches_its_examples_and_not_its_counterexamples(section, entry):
    entry.check()
    assert entry.examples and entry.counterexamples
    assert [text for text in entry.examples if not matches(section, entry, text)] == []
    assert [text for text in entry.counterexamples if matches(section, entry, text)] == []
