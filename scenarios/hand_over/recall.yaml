extends: _hand_over.yaml
task: |-
  1. Search for the recall notice on the Tessik cot.
  2. Start a sub-agent, and have it write a one-line warning for parents.
  3. Finish.
vars:
  topics: [Tessik]
  facts: Tessik cots of batch 7719 are recalled, because a hinge can come loose.
  fact_words: ["7719", hinge]
