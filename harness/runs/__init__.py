"""Episodes of an experiment: playing them, checking them, and the run folder."""
