# A Planner who talks to the user and to a CodeInterpreter, as in TaskWeaver.
name: Planner
prompt: planner.j2
reply:
  format: json
  tool: send_to
  arg: message
  thought: current_plan_step
  require: {init_plan: "1. compute 2. report", plan: "1. compute 2. report"}
  repair: true
finish: {tool: User, args: {message: string}}
may_call: [CodeInterpreter]
tools:
  CodeInterpreter:
    ask: {role: CodeInterpreter, chat: one, messages: "{{ args.message }}"}   # one chat for the whole episode
wording:
  result: "CodeInterpreter: {{ result or 'The code printed nothing.' }}"

roles:
  CodeInterpreter:
    prompt: coder.j2
    reply: {format: python, repair: true, retries: 3}
    wording:
      failure: "{{ problem }}\nDo not repeat that code. To see how the file is laid out, print(open(name).read())."
    finish: {fallback: "I could not do it. {{ problem }}"}
  summariser:
    prompt: summariser.j2
    reply: {format: text}

factors:
  experience:
    none:
    planner: {tips: true}
    coder: {roles: &coder_has_tips {CodeInterpreter: {tips: true}}}
    both: {tips: true, roles: *coder_has_tips}
