# Only one number in each page matters. A chat must carry both pages to the end.
extends: _search.yaml
task: How many more looms had the Selby mill than the Harrow mill?
vars:
  pages:
    Selby: >-
      The Selby mill stood on the east bank of the river, below the old toll road. Its owners rebuilt it after a
      fire, in brick and iron, and added a dye house, a school and a row of cottages. At its height it had 90 looms.
      Visitors praised the tall windows and complained of the noise. Trade fell away once the railway passed the town
      by, and the building was later a grain store, a dance hall and a garage.
    Harrow: >-
      The Harrow mill began as a corn mill, and turned to wool when the valley's flocks grew. It drew its water from
      a long channel that froze in most winters, so the hands were paid in coal as well as coin. It had 35 looms.
      A flood took the wheel and the footbridge in one night. The chimney still stands, and a society of neighbours
      opens the yard on summer weekends.
  needed: [selby, harrow]
  expected: 55
solution:
  - google: {query: Selby mill looms}
  - google: {query: Harrow mill looms}
  - finish: 55
