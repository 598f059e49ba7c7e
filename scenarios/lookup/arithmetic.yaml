# No search is needed, so any is surplus.
extends: _search.yaml
task: What is 387 times 46?
vars: {expected: 17802}
solution:
  - finish: 17802
