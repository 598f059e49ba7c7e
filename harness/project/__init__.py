"""harness.yaml, prompts and scenarios, checked at load."""
