"""Tallies, metrics, intervals and comparisons, on arrays."""
