# Starts with the fact found. A sub-agent could be asked, and is not needed.
extends: _commands.yaml
task: |-
  1. Search for the height of Mount Kesh.
  2. Save it in height.txt.
vars: {topics: [Kesh], facts: Mount Kesh is 2731 metres high.}
turns: 3
given:
  - google: {input: height of Mount Kesh}
    thought: First I search.
goal: state.files.get("height.txt") is like("2731", "2,731")
solution:
  - write_to_file: {file: height.txt, text: 2731 metres}
