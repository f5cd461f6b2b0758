from patterns.table import table

test_rows = table(
    "tool_loop",
    {
        "a second and a third look are ordinary": ("reread " * 3, "stable"),
        "five alike are a warning": ("reread " * 5, "warning"),
        "six alike are a loop": ("reread " * 6, "unstable"),
        "going back between new items is progress": ("reread read " * 12, "stable"),
        "so is looking again for each new question": ("ask reread " * 12, "stable"),
        "new element numbers are no change": ("click " * 8, "unstable"),
        "guess after guess finds nothing": ("miss " * 10, "unstable"),
        "polls are a wait": ("poll " * 60, "stable"),
        "until patience runs out": ("poll " * 130, "unstable"),
        "slow polls are never a loop": ("poll minutes " * 40, "warning"),
    },
)
