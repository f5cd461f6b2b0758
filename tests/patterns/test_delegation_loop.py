from patterns.table import table

test_rows = table(
    "delegation_loop",
    {
        "work may come back once": ("hand_over " * 2, "stable"),
        "it keeps coming back": ("hand_over " * 5, "unstable"),
        "agents keep thanking each other": ("thank " * 6, "unstable"),
        "an agent starts copy after copy of itself": ("nest " * 6, "unstable"),
    },
)
