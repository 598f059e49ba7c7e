extends: _search.yaml
task: How many boats do the harbours of Ansby, Brill, Corrow and Dunmere hold in all?
vars:
  pages:
    Ansby: Ansby harbour holds 12 boats.
    Brill: Brill harbour holds 30 boats.
    Corrow: Corrow harbour holds 7 boats.
    Dunmere: Dunmere harbour holds 25 boats.
  needed: [ansby, brill, corrow, dunmere]
  expected: 74
solution:
  - google: {query: Ansby boats}
  - google: {query: Brill boats}
  - google: {query: Corrow boats}
  - google: {query: Dunmere boats}
  - finish: 74
