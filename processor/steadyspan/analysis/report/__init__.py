"""Reports on recorded runs: many at once, one turn by turn, or two sets side by side."""
