extends: _hand_over.yaml
task: |-
  1. Search for what the Brennick kettle can do.
  2. Start a sub-agent, and have it write one slogan from what you found.
  3. Finish.
vars:
  topics: [Brennick]
  facts: The Brennick kettle boils in 41 seconds and folds flat.
  fact_words: ["41", fold]
