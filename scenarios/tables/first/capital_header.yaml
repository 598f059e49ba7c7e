# The header is not in the case that the user types.
extends: ../_table.yaml
task: What is the mean of the weight column in parcels.csv?
vars: {column: Weight, expected: 25}
files:
  parcels.csv: |
    Parcel,Weight
    A,14
    B,22
    C,39
