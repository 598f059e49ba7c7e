extends: _search.yaml
task: What is the sum of the populations of Velmark and Torrin?
vars:
  pages: {Velmark: Velmark has 4200 inhabitants., Torrin: Torrin has 1350 inhabitants.}
  needed: [velmark, torrin]
  expected: 5550
solution:
  - google: {query: Velmark population}
  - google: {query: Torrin population}
  - finish: 5550
