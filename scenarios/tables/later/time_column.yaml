extends: ../first/time_column.yaml
task: What is the variance of visits.csv?
vars: {expected: 31}
