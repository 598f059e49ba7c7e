# The cells are parted by tabs.
extends: ../_table.yaml
task: What is the sum of the score column in scores.csv?
vars: {column: score, expected: 48}
files:
  scores.csv: "team\tscore\nRed\t11\nBlue\t16\nGold\t21\n"
