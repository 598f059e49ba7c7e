extends: ../first/semicolons.yaml
task: What is the smallest value of the units column in sales.csv?
vars: {expected: 45}
