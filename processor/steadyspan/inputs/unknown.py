"""Says what a file that cannot be read seems to be."""

import re

# The first that matches the file's head.
_GUESSES = (
    (rb"\xff\xfe.\x00|\xfe\xff\x00", "UTF-16 text: save it as UTF-8"),
    (rb"PK\x03\x04|.{257}ustar|BZh|\xfd7zXZ|7z\xbc", "an archive: unpack it first"),
    (rb"SQLite format 3", "an SQLite database: export its traces"),
    (rb"PAR1", "Parquet that is cut short, compressed as a whole, or has no columns of spans"),
    (rb"version https://git-lfs", "a Git LFS pointer: fetch the file itself"),
    (rb"(?i:<!doctype html|<html)", "a web page, such as a login page that was saved in place of a download"),
    (rb"[^\x00-\x08]{0,512}[\x00-\x08]", "binary data"),
    (rb'\{.*"rootServiceName"', "the result of a Tempo search, which has no spans: fetch each trace"),
    (rb'[\[{].*"bookmarked"', "Langfuse's list of traces, which has no spans: export their observations"),
    (rb'\{\s*"data"\s*:\s*(?:null|\[\s*\])', "an API's reply that holds no traces"),
    (rb".*\bResourceSpans #\d", "the log of the Collector's debug exporter: use its file exporter"),
    (rb".*\btraceId: '", "the output of JavaScript's console exporter, which is not JSON: export OTLP"),
    (rb'\{\s*["}]|\[\s*[\[{"\]]', "JSON of another kind"),
    (
        rb'(?:"?[\w. -]{0,80}"?[,;\t]){2}|"?[\w.]{1,80}"?[,;\t]"?[\w.]{1,80}"?\r?\n',
        "CSV: export JSON instead",
    ),
)


def describe(head: bytes) -> str:
    return next((what for pattern, what in _GUESSES if re.match(pattern, head, re.DOTALL)), "plain text")
