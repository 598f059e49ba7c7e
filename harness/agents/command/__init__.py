"""The user's own app as the agent, behind a proxy that answers the scenario's tools."""
