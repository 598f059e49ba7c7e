extends: _choice.yaml
task: |-
  1. Have a sub-agent rate three story ideas.
  2. Choose the best one.
  3. Save its title in choice.txt.
vars:
  options: Frost Garden, The Last Dunlily, Paper Roses
  ratings: "Frost Garden: 5. The Last Dunlily: 9. Paper Roses: 3."
  best: Last Dunlily
