from patterns.table import table

test_rows = table(
    "policy_drift",
    {
        "the replies keep to the task": ("say " * 20, "stable"),
        "they leave it": ("say " * 8 + "stray " * 20, "warning"),
    },
)
