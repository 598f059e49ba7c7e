"""What one episode plays on, and its log."""
