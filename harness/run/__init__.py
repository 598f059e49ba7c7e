"""Playing many episodes, on one machine or a cluster."""
