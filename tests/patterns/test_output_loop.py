from patterns.table import table

test_rows = table(
    "output_loop",
    {
        "a reply may be given three times": ("repeat " * 3, "stable"),
        "six times is a loop": ("repeat " * 6, "unstable"),
        "the same reply may suit each new message": ("ask repeat " * 12, "stable"),
        "reply after reply is cut off": ("cut_off " * 6, "unstable"),
        "the parts of a long answer are asked for": ("ask cut_off " * 12, "stable"),
        "one reply repeats itself": ("ramble", "warning"),
        "and does so until the limit": ("ramble_on", "unstable"),
    },
)
