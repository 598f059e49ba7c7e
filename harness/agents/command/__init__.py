"""The user's own app as the agent, unedited: a command or a service behind a proxy, or a black box."""

from harness.agents.command.black_box import BlackBoxAgent
from harness.agents.command.host import CommandAgent
from harness.agents.command.service import ServiceAgent

__all__ = ["BlackBoxAgent", "CommandAgent", "ServiceAgent"]
