from patterns.table import table

test_rows = table(
    "context_spiral",
    {
        "three rises happen by chance": ("read " + "double " * 4, "stable"),
        "seven are a spiral": ("read " + "double " * 8, "unstable"),
        "the context overflows again and again": ("overflow read " * 6, "unstable"),
        "an overflow now and then is ordinary": (("overflow " + "read " * 6) * 6, "stable"),
    },
)
