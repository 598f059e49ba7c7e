agent:
  command: [python, on_agents_sdk.py, "{{ task }}"]
  real_tools: [transfer_to_*]   # the app makes its hand-offs itself
