"""Tips: what earlier episodes taught, for later prompts."""
