"""Brings a promptfoo suite over. project.py is where that starts."""
