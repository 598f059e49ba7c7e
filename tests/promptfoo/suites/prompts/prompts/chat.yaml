- role: system
  content: file://prompts/system.txt
- role: user
  content: |
    {{ userName }} asks: {{ question }}
