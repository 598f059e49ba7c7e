agent:
  command: [python, on_langgraph.py, "{{ task }}", "{{ session }}"]
  mock:
    find_order: shop.py:find_order
    refund: shop.py:refund
