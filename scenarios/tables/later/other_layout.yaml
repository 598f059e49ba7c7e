# The same name, and now an ordinary file: what the warm-up taught does not apply.
extends: ../first/other_layout.yaml
task: What is the mean of the score column in scores.csv?
vars: {expected: 19}
files:
  scores.csv: |
    team,score
    Red,13
    Blue,18
    Gold,26
