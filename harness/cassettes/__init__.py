"""Recordings of episodes: storing them, matching requests to them, and pruning them."""
