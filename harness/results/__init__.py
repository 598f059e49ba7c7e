"""The run folder, tables of outcomes, and all that is computed from their rows."""
