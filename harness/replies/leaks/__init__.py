"""Calls that a model left in its text, in the syntax that its family was trained on."""
