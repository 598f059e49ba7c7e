"""`harness check`: a project tried with scripted agents, and its likely mistakes."""
