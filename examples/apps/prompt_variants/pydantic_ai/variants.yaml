agent:
  command: [python, on_pydantic_ai.py, "{{ task }}"]
  mock:
    find_order: shop.py:find_order
    refund: shop.py:refund
  output_tools: [final_result]
