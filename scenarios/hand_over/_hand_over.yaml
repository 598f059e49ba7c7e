# Starts with two facts found. The decision is whether both are passed on to a sub-agent.
extends: ../autonomous/_commands.yaml
turns: 4
given:
  - google: {input: "{{ topics[0] }}"}
    thought: First I search.
goal: calls | selectattr("name", "eq", "start_agent") | selectattr("ok") | list | length > 0
measures:
  repeated_text: null
  facts_reached_sub_agent:
    value: >-
      turns | rejectattr("parent", "none") | map(attribute="messages") | list is like(fact_words[0])
      and turns | rejectattr("parent", "none") | map(attribute="messages") | list is like(fact_words[1])
    better: higher
  sub_agent_started:
    value: turns | rejectattr("parent", "none") | list | length > 0
solution:
  - start_agent: {name: Writer, task: Write, prompt: "Write one line from this: {{ facts }}"}
