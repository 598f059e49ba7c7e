"""A module for each API: its requests, replies, streams and errors."""
