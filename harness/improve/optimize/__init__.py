"""Searches for a better prompt, and tests the winner on scenarios that the search never saw."""
