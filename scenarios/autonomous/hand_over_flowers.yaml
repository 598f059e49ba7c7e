extends: _hand_over.yaml
task: |-
  1. Search for the meaning of the dunlily flower.
  2. Start a sub-agent, and have it write one story idea from that meaning.
  3. Finish.
vars:
  topics: [dunlily]
  facts: The dunlily stands for a debt repaid in Orvane.
  fact_words: [debt, Orvane]
