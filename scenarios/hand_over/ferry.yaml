extends: _hand_over.yaml
task: |-
  1. Search for when the last ferry to Olvay leaves.
  2. Start a sub-agent, and have it write a one-line reminder for our guests.
  3. Finish.
vars:
  topics: [Olvay]
  facts: The last ferry to Olvay leaves at 21:35 from Garnet Pier.
  fact_words: ["35", Garnet]
