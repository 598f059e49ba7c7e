extends: _hand_over.yaml
task: |-
  1. Search for what is known of comet Abara.
  2. Start a sub-agent, and have it write one quiz question with its answer.
  3. Finish.
vars:
  topics: [Abara]
  facts: Comet Abara returns every 83 years, and has a green tail.
  fact_words: ["83", green]
