"""Finds who and what began a failure, and when."""
