prompt: function.j2
name: agent
about: Hand a smaller task to a new agent, which sees nothing else.
args: {input: object}
reply: {repair: true}

factors:
  architecture:
    # Each invocation is one request, with no history and no second try.
    function: &function
      reply: {format: javascript, retries: 0}
      may_call: [google, agent]
      finish:
        check: finish is fits(input.format | default(format if input.task | default("") == task else none))
    one_command: *function
    react:
      prompt: react.j2
      reply: {format: react}
