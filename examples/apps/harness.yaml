models:
  smollm3: {name: smollm3-3b, temperature: 0.7}   # HuggingFaceTB/SmolLM3-3B at 4 bits, served by llama.cpp

experiments:
  # Each app asks for the model that its own code names.
  agents_sdk: {prompt: agents_sdk, repeat: 4}
  langchain: {prompt: langchain, repeat: 4}
  node: {prompt: node, repeat: 4}
  anthropic: {prompt: anthropic, repeat: 4}

  # This one has recordings, so it replays with no key:  harness run recorded
  recorded: {prompt: anthropic, models: [smollm3], repeat: 2, limits: {turns: 5}}
