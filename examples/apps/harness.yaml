models:
  smollm3: {name: smollm3-3b, temperature: 0.7}   # HuggingFaceTB/SmolLM3-3B at 4 bits, served by llama.cpp

experiments:
  # Each app asks for the model that its own code names.
  agents_sdk: {prompt: agents_sdk, scenarios: [refund], repeat: 4}
  anthropic: {prompt: anthropic, scenarios: [refund], repeat: 4}
  fastapi: {prompt: fastapi, scenarios: [refund], repeat: 4}
  gemini: {prompt: gemini, scenarios: [refund], repeat: 4}
  langchain: {prompt: langchain, scenarios: [refund], repeat: 4}
  langgraph: {prompt: langgraph, scenarios: [approval], repeat: 4}
  mcp: {prompt: mcp, scenarios: [refund], repeat: 4}
  node: {prompt: node, scenarios: [refund], repeat: 4}
  pydantic_ai: {prompt: pydantic_ai, scenarios: [refund], repeat: 4}
  smolagents: {prompt: smolagents, scenarios: [refund], repeat: 4}

  # These have recordings, so they replay with no key:  harness run recorded_service
  recorded: {prompt: anthropic, scenarios: [refund], models: [smollm3], repeat: 2, limits: {turns: 5}}
  recorded_service: {prompt: fastapi, scenarios: [refund], models: [smollm3], repeat: 3, limits: {turns: 5}}
