agent:
  command: [python, on_gemini.py, "{{ task }}"]
  mock:
    find_order: shop.py:find_order
    refund: shop.py:refund
