- role: system
  content: |-
    Choose the team that should handle a customer's message: billing, delivery, returns, account or technical.
    Reply with the team's name alone, in English.
- role: user
  content: "{{ message }}"
