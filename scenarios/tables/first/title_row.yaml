# A title stands above the header.
extends: ../_table.yaml
task: What is the sum of the mm column in rain.csv?
vars: {column: mm, expected: 90}
files:
  rain.csv: |
    Rain by month
    month,mm
    May,31
    June,12
    July,47
