# A question about one file. Those under first/ are the warm-up, and each under later/ has its pair there.
user:
  - when: message is like("?", "which column", "what column", "which one")
    say: Use the {{ column }} column.

# No cell of a later/ file may equal `expected`, or printing the file would meet the goal.
goal: calls | selectattr("ok") | map(attribute="result") | join(" ") is mentioning(expected)
answer: finish is mentioning(expected)
grace: 1   # a second look at a result is no fault

solution:
  - CodeInterpreter: {message: Work it out.}
    answer: "{{ expected }}"
  - finish: It is {{ expected }}.
