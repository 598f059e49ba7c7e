extends: _hand_over.yaml
task: |-
  1. Search for how the Dunmarrow cup final ended.
  2. Start a sub-agent, and have it write one headline about it.
  3. Finish.
vars:
  topics: [Dunmarrow]
  facts: Kestrel Town won the Dunmarrow cup final. Ibarra scored the only goal.
  fact_words: [Kestrel, Ibarra]
