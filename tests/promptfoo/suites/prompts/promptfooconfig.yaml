prompts:
  - file://prompts/two.txt
  - file://prompts/notes.md
  - file://prompts/chat.yaml
  - file://prompts/built.json
  - file://prompts/make.js
  - file://prompts/make.py:messages
  - label: structured
    raw: "As JSON, {question}: {{ question }} {{ unset }}"
    config: {temperature: 0.5, response_format: "file://prompts/format.json"}
providers:
  - {id: "openai:gpt-4o-mini", label: first}
  - {id: "openai:chat:gpt-4o-mini", label: second, transform: "typeof output === 'string' ? output.trim() : output.city"}
defaultTest: file://tests/default.yaml
tests:
  - file://tests/rows.csv
  - file://tests/more.jsonl
  - file://tests/case_*.yaml
  - vars: {question: "file://docs/*.txt", userName: 7, id: same}
scenarios:
  - config: [{vars: {userName: Ana}}, {vars: {userName: Bo}}]
    tests: [{vars: {question: "R1 for {{ userName }}", id: same}, assert: [{type: equals, value: Lima}]}]
