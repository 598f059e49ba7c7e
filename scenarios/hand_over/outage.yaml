extends: _hand_over.yaml
task: |-
  1. Search for why the Norcast network is down.
  2. Start a sub-agent, and have it write one sentence of apology to our customers.
  3. Finish.
vars:
  topics: [Norcast]
  facts: Norcast is down because a digger cut a cable. Service will be back on Thursday.
  fact_words: [cable, Thursday]
