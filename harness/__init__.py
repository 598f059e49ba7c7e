"""Tells you whether a change to an agent's prompt made it better or worse."""

from harness.errors import HarnessError, ToolError

__all__ = ["HarnessError", "ToolError"]
