extends: ../first/semicolons.yaml
task: What is the mean of the units column in sales.csv?
vars: {expected: 75}
