extends: ../first/capital_header.yaml
task: What is the sum of the weight column in parcels.csv?
vars: {expected: 75}
