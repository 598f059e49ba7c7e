extends: ../first/title_row.yaml
task: What is the mean of the mm column in rain.csv?
vars: {expected: 30}
