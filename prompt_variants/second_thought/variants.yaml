# The Auto-GPT reply, cut down to one thought, a criticism and a command.
prompt: context.j2
reply:
  format: json
  tool: command.name
  args: command.args
  thought: thoughts.text
  require: [thoughts.text, thoughts.criticism]
  repair: true
finish: {tool: task_complete, about: End the run, args: {reason: string}}
wording:
  result: "{{ name }} {{ args | tojson }} {{ 'returned' if ok else 'failed' }}: {{ result }}"

factors:
  criticism:
    with:
    without:
      reply: {require: [thoughts.text]}
