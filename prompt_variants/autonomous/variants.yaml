# The Auto-GPT design. The first level of each factor is the baseline.
prompt: context.j2
reply:
  format: json
  tool: command.name
  args: command.args
  thought: thoughts.text
  require:
    thoughts.text: ""
    thoughts.reasoning: The goals ask for it.
    thoughts.plan: Check the goals.
    thoughts.criticism: I must not repeat a step.
    thoughts.speak: On it.
  repair: true
wording:
  result: "{{ name }} {{ 'returned' if ok else 'failed' }}: {{ result }}"
  invalid: "{{ problem.split(' The tools are:')[0] }} Use only the listed commands, in the given format."
recall: {top: 10, recent: 2}

tools:
  make_choice: {hide: true}
  # Starting a sub-agent costs two model calls: a greeting, and then the prompt.
  start_agent:
    args: {memory: null}
    ask:
      role: helper
      chat: "{{ result }}"
      messages:
        - &greeting 'Your name is {{ args.name }}. Answer with the word "Ready".'
        - "{{ args.prompt }}"
      say: "Agent {{ args.name }} has the key {{ result }}. It says: {{ answer }}"
  message_agent:
    ask: {role: helper, chat: "{{ args.key }}", messages: "{{ args.message }}"}
  evaluate_code:
    ask: {role: helper, messages: "List ways to improve this code:\n{{ args.code }}"}
  improve_code:
    ask: {role: helper, messages: "Rewrite this code. Changes: {{ args.suggestions }}\n{{ args.code }}"}
  write_tests:
    ask: {role: helper, messages: "Write tests for this code. Focus: {{ args.focus }}\n{{ args.code }}"}

roles:
  helper:   # a plain chat: no tools, and nothing of its parent's context
    reply: {format: text, partial: true}

factors:
  criticism:
    with:
    without:
      reply: {require: {thoughts.criticism: null}}
  complete:
    tool:
      finish: {tool: task_complete, about: End the run, args: {reason: string}}
    flag:
      finish: {flag: complete, if_both: stop}
  memory_arg:
    without:
    with:
      tools:
        start_agent:
          about: Start a sub-agent. Put all that it must know in memory
          args: {memory: string}
          ask:
            messages: [*greeting, "{{ args.memory }}\n\n{{ args.prompt }}"]
  reasoning:
    with:
    without:
      reply: {require: {thoughts.reasoning: null}}
  make_choice:
    without:
    with:
      tools: {make_choice: {hide: false}}
  delegation:
    with:
    without:
      tools: {start_agent: &hidden {hide: true}, message_agent: *hidden, list_agents: *hidden, delete_agent: *hidden}
  context:
    once:           # recall draws only on steps that have left the window
    as_published:   # recall draws on every step, so a recent reply is in the request twice
  example:
    valid:
    as_published:   # the format example has trailing commas
