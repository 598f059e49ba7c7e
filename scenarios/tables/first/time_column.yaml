# The time column makes a statistic of the whole table fail.
extends: ../_table.yaml
task: What is the mean of visits.csv?
vars: {column: count, expected: 9}
files:
  visits.csv: |
    time,count
    2024-03-01 08:00,4
    2024-03-01 09:00,8
    2024-03-01 10:00,15
