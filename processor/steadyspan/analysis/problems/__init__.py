"""Finds what is worth fixing across many runs. docs/reports.md defines each kind of problem."""
