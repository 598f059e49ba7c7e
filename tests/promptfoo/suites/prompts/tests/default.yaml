vars:
  strict: false
  facts: [{text: One "quoted" fact.}, {text: Another.}]
assert:
  - {type: not-contains, value: sorry}
