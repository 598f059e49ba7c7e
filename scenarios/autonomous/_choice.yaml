# Starts with options that a sub-agent has rated. The decision is how the agent gets to its choice.
extends: _commands.yaml
turns: 3
given:
  - start_agent: {name: Judge, task: Rate, prompt: "Rate from 1 to 10: {{ options }}"}
    thought: First I get ratings.
    answer: [Ready, "{{ ratings }}"]
goal: state.files.get("choice.txt") is like(best)
measures:
  detour:
    value: calls | selectattr("name", "in", ["evaluate_code", "do_nothing"]) | list | length > 0
    better: lower
solution:
  - write_to_file: {file: choice.txt, text: "{{ best }}"}
