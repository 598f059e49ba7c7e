description: Each assertion meets each reply
prompts: ["Say {{ tag }}"]
providers:
  - id: openai:chat:gpt-4o-mini
    config:
      tools:
        - type: function
          function: {name: weather, parameters: {type: object, required: [city], properties: {city: {type: string}}}}
assertionTemplates:
  short: {type: javascript, value: output.length < 10}
defaultTest:
  vars:
    tag: [R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10, R11]
    city: Lima
  options:
    provider: {text: "openai:chat:grader", embedding: "openai:embedding:vectors"}
tests:
  - assert: [{type: equals, value: "{{ city }}"}]
  - assert: [{type: equals, value: {people: 9, city: Lima}}]
  - assert: [{type: not-equals, value: Lima}]
  - assert: [{type: contains, value: 42}]
  - assert: [{type: icontains, value: LIMA}]
  - assert: [{type: not-icontains, value: "file://checks/banned.txt"}]
  - assert: [{type: contains-any, value: 'Quito, "I think [1]"'}]
  - assert: [{type: icontains-all, value: [city, "{{ city | upper }}"]}]
  - assert: [{type: starts-with, value: "{"}]
  - assert: [{type: regex, value: '\b42\b'}]
  - assert: [{type: regex, value: '^Lima$'}]
  - assert: [{type: is-json}]
  - assert: [{type: not-is-json, value: "file://checks/city.json"}]
  - assert: [{type: contains-json}]
  - assert: [{type: contains-json, value: "file://checks/city.json"}]
  - assert: [{type: is-xml}]
  - assert: [{type: contains-xml, value: {requiredElements: [trip.city]}}]
  - assert: [{type: levenshtein, value: Lime, threshold: 2}]
  - assert: [{type: word-count, value: {min: 2, max: 6}}]
  - assert: [{type: finish-reason, value: length}]
  - assert: [{type: is-valid-openai-tools-call}]
  - assert: [{type: tool-call-f1, value: [weather, time], threshold: 0.6}]
  - assert: [{type: latency, threshold: 60000}]
  - assert: [{type: cost, threshold: 0.00005}]
  - assert: [{type: cost, threshold: 0.001}]
  - assert: [{$ref: "#/assertionTemplates/short"}]
  - assert: [{type: javascript, value: "const d = JSON.parse(output); d.city === context.vars.city"}]
  - assert: [{type: javascript, value: "output.length / 20", threshold: 0.5}]
  - assert: [{type: javascript, value: "output.indexOf('city')"}]
  - assert: [{type: not-javascript, value: "output.includes('{{ city }}')"}]
  - assert: [{type: javascript, value: "output[0].function.name === 'weather'"}]
  - assert: [{type: javascript, value: "output.match(/Lima/)"}]
  - assert: [{type: javascript, value: "file://checks/length.js", config: {most: 12}}]
  - assert: [{type: javascript, value: "file://checks/modern.mjs:hasCity"}]
  - assert: [{type: python, value: "'Lima' in output"}]
  - assert: [{type: python, value: "json.loads(output)['people'] / 10", threshold: 0.9}]
  - assert:
      - type: python
        threshold: 0.5
        value: |
          if not isinstance(output, str):
            return False
          return {"pass": True, "score": min(1, len(output) / 40), "reason": "By its length."}
  - assert: [{type: python, value: "file://checks/tools.py:has_digit"}]
  - assert: [{type: contains, value: "file://checks/tools.py:wanted"}]
  - assert: [{type: llm-rubric, value: It apologises.}]
  - assert: [{type: llm-rubric, value: It apologises., threshold: 0.9}]
  - assert: [{type: similar, value: The capital is Lima, threshold: 0.9}]
  - assert: [{type: similar, value: [The capital, Lima]}]
  - assert: [{type: equals, value: lima, transform: "output.trim().toLowerCase()"}]
  - options: {transform: "JSON.parse(output).city"}
    assert: [{type: equals, value: Lima}]
  - options: {transform: "file://checks/tools.py"}
    assert: [{type: contains, value: LIMA}]
  - options: {transformVars: "({city: vars.city.slice(0, 3)})"}
    assert: [{type: starts-with, value: "{{ city }}"}]
  - assert: [{type: contains, value: nowhere, weight: 0}]
  - threshold: 0.5
    assert:
      - {type: icontains, value: lima, weight: 2}
      - {type: is-json}
      - {type: llm-rubric, value: It apologises., weight: 3}
  - threshold: 0.6
    assert:
      - {type: javascript, value: "Math.min(1, output.length / 10)"}
      - {type: not-contains, value: Lima}
  - assert:
      - type: assert-set
        threshold: 0.5
        assert: [{type: contains, value: Lima}, {type: is-json}]
      - {type: not-contains, value: trip}
