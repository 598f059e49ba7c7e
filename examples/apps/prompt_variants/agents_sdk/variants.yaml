agent:
  command: [python, on_agents_sdk.py, "{{ task }}"]
  mock:
    find_order: shop.py:find_order
    refund: shop.py:refund
  real_tools: [transfer_to_*]   # the app makes its hand-offs itself
