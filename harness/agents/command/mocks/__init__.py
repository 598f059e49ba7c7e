"""Mocked tools: the app makes the call, and the scenario's rules answer in the place of the real thing."""
