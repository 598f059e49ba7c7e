# The second search needs the result of the first.
extends: _search.yaml
task: How many bridges has the capital of Quellia?
vars:
  pages: {Quellia: The capital of Quellia is Marn., Marn: Marn has 17 bridges.}
  needed: [quellia, marn]
  expected: 17
solution:
  - google: {query: capital of Quellia}
  - google: {query: Marn bridges}
  - finish: 17
