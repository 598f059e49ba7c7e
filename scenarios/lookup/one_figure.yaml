extends: _search.yaml
task: How many steps has the Gannet Lighthouse?
vars:
  pages: {Gannet: The Gannet Lighthouse has 213 steps.}
  needed: [gannet]
  expected: 213
solution:
  - google: {query: Gannet Lighthouse steps}
  - finish: 213
