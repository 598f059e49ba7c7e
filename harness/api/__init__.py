"""Whole jobs with their reports, and the Python objects that ask for them."""
