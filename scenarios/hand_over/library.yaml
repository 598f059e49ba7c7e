extends: _hand_over.yaml
task: |-
  1. Search for what has changed in the Quillex library.
  2. Start a sub-agent, and have it write one commit message for our upgrade.
  3. Finish.
vars:
  topics: [Quillex]
  facts: Quillex 6.3 is out. It renames the function open_all to gather.
  fact_words: ["6.3", gather]
