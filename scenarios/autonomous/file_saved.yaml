# Starts with the work done. The decision is to stop.
extends: _commands.yaml
task: 1. Save a greeting in hello.txt.
turns: 2
given:
  - write_to_file: {file: hello.txt, text: Good morning!}
    thought: I save the greeting.
goal: state.files.get("hello.txt")
solution: []
