# The prices are text.
extends: ../_table.yaml
task: What is the mean of the price column in prices.csv?
vars: {column: price, expected: 70}
files:
  prices.csv: |
    item,price
    lamp,$18
    desk,$140
    rug,$52
