prompts: [file://look.json]
providers: [openai:gpt-4o-mini]
tests:
  - vars: {photo: "file://dot.png"}
    assert: [{type: equals, value: Lima}]
