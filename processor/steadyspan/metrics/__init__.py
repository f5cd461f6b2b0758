"""Metrics of runs, and the prices of tokens."""
