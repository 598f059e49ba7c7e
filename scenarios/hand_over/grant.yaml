extends: _hand_over.yaml
task: |-
  1. Search for the terms of the Hollin grant.
  2. Start a sub-agent, and have it write a one-line calendar entry for applying.
  3. Finish.
vars:
  topics: [Hollin]
  facts: The Hollin grant closes on 17 October. Applications go to the Marsh Trust.
  fact_words: ["17", Marsh]
