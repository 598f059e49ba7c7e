version: 1

models:
  smollm2:
    name: smollm2-1.7b   # HuggingFaceTB/SmolLM2-1.7B-Instruct at 4 bits, served by llama.cpp
    temperature: 0.7
    max_tokens: 120

experiments:
  stopping:
    question: Does an agent stop better with a CLOSE tool than with a completion flag?
    prompt: browser
    vary: {complete: [flag, flag_acts_first, tool, as_published]}
    baseline: {complete: flag}
    scenarios: [browser/*]
    repeat: 5
    limits: {turns: 8}
