"""The real MCP server of on_mcp.py."""

import shop
from mcp.server import MCPServer

server = MCPServer("shop")


@server.tool()
def find_order(order_id: str) -> str:
    """Look up an order."""
    return shop.find_order(order_id)


@server.tool()
def refund(order_id: str) -> str:
    """Pay an order back."""
    return shop.refund(order_id)


server.run()
