extends: ../first/dollar_signs.yaml
task: What is the sum of the price column in prices.csv?
vars: {expected: 210}
