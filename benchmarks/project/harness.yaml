# The job that the speed figures are for. standin_server.py plays its model.
models:
  default: {name: gpt-4o-mini, temperature: 0.7}

experiments:
  stopping:
    prompt: browser
    vary: {complete: [flag, tool]}
    limits: {turns: 10}
