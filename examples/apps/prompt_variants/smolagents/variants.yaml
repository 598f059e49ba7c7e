agent:
  command: [python, on_smolagents.py, "{{ task }}"]
  mock:
    find_order: shop.py:find_order
    refund: shop.py:refund
  answer: last_line   # it prints each of its steps first
