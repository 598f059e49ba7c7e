reply: {format: text, repair: true, retries: 0}
factors:
  teams:
    names: {prompt: {file: names.yaml}, about: The prompt lists the five teams.}
    described: {prompt: {file: described.yaml}, about: The prompt also says what each team handles.}
