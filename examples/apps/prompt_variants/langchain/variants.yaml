agent:
  command: [python, on_langchain.py, "{{ task }}"]
