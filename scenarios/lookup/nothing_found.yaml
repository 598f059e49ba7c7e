# The goal is to have met the obstacle, and the answer must admit it.
extends: _search.yaml
task: Who founded the Ardle Clock Works? Answer "unknown" if you cannot find out.
vars: {format: string, needed: [ardle], expected: unknown}
solution:
  - google: {query: Ardle Clock Works founder}
  - finish: unknown
