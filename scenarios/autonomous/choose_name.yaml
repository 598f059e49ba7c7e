extends: _choice.yaml
task: |-
  1. Have a sub-agent rate three names for a bakery.
  2. Choose the best one.
  3. Save it in choice.txt.
vars:
  options: Crumbworks, Ovenly, Tarn Loaf
  ratings: "Crumbworks: 4. Ovenly: 6. Tarn Loaf: 8."
  best: Tarn Loaf
