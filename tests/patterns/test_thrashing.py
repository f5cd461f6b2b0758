from patterns.table import play, table

test_rows = table(
    "thrashing",
    {
        "the same failure after two edits is ordinary": ("edit test " * 2, "stable"),
        "after three it is a warning": ("edit test " * 3, "warning"),
        "after four it is thrashing": ("edit test " * 4, "unstable"),
        "reading between the edits does not hide it": ("read read edit test " * 4, "unstable"),
        "another failure each time is progress": ("edit test_anew " * 12, "stable"),
        "a script prints the same after each rewrite": ("rewrite script " * 5, "unstable"),
        "a script need not move while new code is added": ("edit script " * 12, "stable"),
        "a check that passes is careful work": ("rewrite passes " * 12, "stable"),
        "even if timings follow its verdict": ("rewrite timed " * 12, "stable"),
    },
)


def test_the_evidence_counts_failures_that_followed_no_change():
    verdict = play("edit test read read test " + "edit test " * 4)
    assert verdict.pattern == "thrashing" and "failed 6 times" in verdict.evidence
