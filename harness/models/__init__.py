"""Where replies come from: endpoints and cassettes."""
