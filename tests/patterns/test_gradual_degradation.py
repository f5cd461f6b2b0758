from patterns.table import table

test_rows = table(
    "gradual_degradation",
    {
        "results stay new": ("read " * 60, "stable"),
        "each adds only a sentence for a few turns": ("read " * 5 + "skim " * 10, "stable"),
        "and for a long stretch": ("read " * 5 + "skim " * 40, "warning"),
    },
)
