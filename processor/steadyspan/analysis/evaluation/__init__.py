"""Scores verdicts against labels, and fits thresholds to them."""
