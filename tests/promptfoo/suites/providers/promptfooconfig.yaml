prompts: [file://chat.json, "{{ question }}"]
providers:
  - id: openai:chat:gpt-5-mini
    config: {reasoning_effort: low, max_completion_tokens: 50, temperature: 0.2}
  - id: openai:chat:local
    config: {apiBaseUrl: "{{ env.LOOPBACK }}/v1", apiKeyEnvar: OPENAI_API_KEY, top_p: 0.9, stop: [END], passthrough: {min_p: 0.1}}
  - id: azure:chat:deployed
    config: {apiBaseUrl: "{{ env.LOOPBACK }}", seed: 3}
  - id: anthropic:messages:claude-haiku-4-5
    config: {apiBaseUrl: "{{ env.LOOPBACK }}"}
  - id: google:gemini-2.5-flash
    config: {apiBaseUrl: "{{ env.LOOPBACK }}", temperature: 0.4, maxOutputTokens: 64}
tests:
  - vars: {question: R0 What is it?}
    assert: [{type: equals, value: Lima}]
  - vars: {question: R7 And now?}
    assert: [{type: equals, value: Lima}]
