agent:
  command: [python, on_mcp.py, "{{ task }}"]
  env: {SHOP_MCP: harness mcp}   # or "{{ mcp_url }}", to reach it over HTTP
  mock: {find_order: mcp, refund: mcp}
