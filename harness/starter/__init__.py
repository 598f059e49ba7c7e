"""What `harness init` makes."""
