"""Verdicts and metrics: pure functions of traces."""
