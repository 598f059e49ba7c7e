"""Context building and the loop."""
