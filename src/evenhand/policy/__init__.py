"""Calibrators, decision rules, and the searches that fit them."""
