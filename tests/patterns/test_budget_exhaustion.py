from patterns.table import table

test_rows = table(
    "budget_exhaustion",
    {
        "within the budget": ("read " * 5, "stable"),
        "past it": ("read " * 10, "unstable"),
    },
    token_budget=10_000,
)

test_turns = table(
    "budget_exhaustion",
    {
        "at the budget": ("read " * 5, "stable"),
        "past it": ("read " * 6, "unstable"),
    },
    turn_budget=5,
)
