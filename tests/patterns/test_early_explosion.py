from patterns.table import table

test_rows = table(
    "early_explosion",
    {
        "a jump at the second turn": ("read jump read", "warning"),
        "a later one": ("read " * 4 + "jump read", "stable"),
    },
)
