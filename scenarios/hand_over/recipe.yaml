extends: _hand_over.yaml
task: |-
  1. Search for what goes into Varnish Hill soup.
  2. Start a sub-agent, and have it write a one-line shopping list for it.
  3. Finish.
vars:
  topics: [Varnish]
  facts: Varnish Hill soup is made of parsnips and smoked barley.
  fact_words: [parsnip, barley]
