"""Finds what is worth fixing across many runs. `Kind`, in problem.py, lists the kinds of problem."""
