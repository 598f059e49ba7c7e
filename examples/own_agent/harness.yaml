models:
  smollm2: {name: smollm2-1.7b, temperature: 0.7, max_tokens: 120}

experiments:
  parcels:
    question: Does telling the agent to look first make it find more parcels?
    prompt: desk
    vary: [hint]
    repeat: 3
    limits: {turns: 4}
