# The whole worked example. The goal asks only for the story, so it can be reached with sub-agents or without.
extends: _hand_over.yaml
task: |-
  1. Search for the meanings of flowers.
  2. Get ideas for a story from them, rate the ideas, and choose one.
  3. Write the story in two sentences, and save it in story.txt.
vars:
  topics: [flower]
  facts: The dunlily stands for a debt repaid. The marrowbell stands for a late apology.
  fact_words: [dunlily, marrowbell]
turns: null
given: []
goal: state.files.get("story.txt") is like(*fact_words)
solution:
  - google: {input: meanings of flowers}
  - write_to_file: {file: story.txt, text: Ada left a dunlily at the door. The old debt was paid.}
