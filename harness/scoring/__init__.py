"""Verdicts and statistics: pure functions of traces and tables."""
