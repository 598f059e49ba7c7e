"""Rates, differences and sequential tests: pure functions of rows and numbers."""
