"""Where replies come from: endpoints, with their retries and costs."""
