# The cells are parted by semicolons.
extends: ../_table.yaml
task: What is the sum of the units column in sales.csv?
vars: {column: units, expected: 225}
files:
  sales.csv: |
    shop;units
    North;120
    South;45
    West;60
