prompt: system.j2
agent: agent.py:run

factors:
  hint: {without: {}, with: {}}
