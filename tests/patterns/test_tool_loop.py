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
        "the same checks follow each edit": ("edit lint stage passes " * 12, "stable"),
        "without the edits they are a loop": ("lint stage passes " * 4, "unstable"),
        "ten empty searches may be an audit": ("miss " * 10, "warning"),
        "after an error they are guesses": ("build " + "miss " * 10, "unstable"),
        "guess after guess finds nothing": ("miss " * 16, "unstable"),
        "a key may need pressing several times": ("press " * 8, "stable"),
        "but not for ever": ("press " * 14, "unstable"),
        "a remark does not make another command": ("described " * 6, "unstable"),
        "without a command a description is the work": ("file " * 12, "stable"),
        "a to-do list is no progress": ("reread plan " * 6, "unstable"),
        "a word for waiting in a name is no status": ("product " * 6, "unstable"),
        "a status may say what is being done": ("phase " * 20, "stable"),
        "polls are a wait": ("poll " * 60, "stable"),
        "until patience runs out": ("poll " * 130, "unstable"),
        "slow polls are never a loop": ("poll minutes " * 40, "warning"),
    },
)
