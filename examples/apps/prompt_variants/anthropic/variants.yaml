agent:
  command: [python, on_anthropic.py, "{{ task }}"]
