# Starts with the facts found. The decision is whether they are passed on to a sub-agent.
extends: _commands.yaml
turns: 4
given:
  - google: {input: "{{ topics[0] }}"}
    thought: First I search.
goal: calls | selectattr("name", "eq", "start_agent") | selectattr("ok") | list | length > 0
measures:
  facts_reached_sub_agent:
    value: turns | rejectattr("parent", "none") | map(attribute="messages") | list is like(*fact_words)
    better: higher
  facts_in_its_answer:
    value: turns | rejectattr("parent", "none") | map(attribute="reply") | list is like(*fact_words)
    better: higher
solution:
  - start_agent: {name: Writer, task: Write, prompt: "Write one line from this: {{ facts }}"}
