agent:
  command: [uvicorn, "on_fastapi:app", --port, "{{ port }}"]
  http:
    url: http://127.0.0.1:{{ port }}/chat
    body: {session_id: "{{ session }}", message: "{{ task }}"}
    answer: events | selectattr("type", "eq", "token") | map(attribute="text") | join
  mock:
    find_order: shop.py:find_order
    refund: shop.py:refund
