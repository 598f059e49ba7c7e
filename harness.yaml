version: 1

models:
  smollm2:
    name: smollm2-1.7b   # HuggingFaceTB/SmolLM2-1.7B-Instruct at 4 bits, served by llama.cpp
    temperature: 0.7
    max_tokens: 120
  smollm2_long:          # the same model, with room for longer replies
    name: smollm2-1.7b
    temperature: 0.7
    max_tokens: 200
  smollm3:
    name: smollm3-3b     # HuggingFaceTB/SmolLM3-3B at 4 bits with thinking off, served by llama.cpp
    temperature: 0.7
    max_tokens: 250
  smollm3_brief:         # the same model, as the support desk, its customers and their judge
    name: smollm3-3b
    temperature: 0.3
    max_tokens: 120
  smollm3_word:          # the same model, for an answer of one word
    name: smollm3-3b
    temperature: 0
    max_tokens: 12
  minilm:                # sentence-transformers/all-MiniLM-L6-v2, served by Ollama
    name: all-minilm
    base_url: http://127.0.0.1:11434/v1

experiments:
  stopping:
    question: Does an agent stop better with a CLOSE tool than with a completion flag?
    prompt: browser
    vary: {complete: [flag, flag_acts_first, tool, as_published]}
    baseline: {complete: flag}
    scenarios: [browser/*]
    repeat: 5
    limits: {turns: 8}

  stopping_3b:
    main_metric: success
    question: Does a stronger model also stop better with a CLOSE tool than with a completion flag?
    prompt: browser
    vary: {complete: [flag, tool]}
    scenarios: [browser/*]
    models: [smollm3]
    repeat: 5
    limits: {turns: 8}

  memory:
    main_metric: facts_reached_sub_agent
    question: Does a memory argument on start_agent get earlier results to the sub-agent?
    prompt: autonomous
    vary: [memory_arg]
    scenarios: [hand_over/*]
    models: [smollm3]
    repeat: 3

  criticism:
    main_metric: success
    question: Does an agent succeed more often if each reply criticises its own plan?
    prompt: second_thought
    vary: [criticism]
    scenarios: [second_thought/*]
    models: [smollm3]
    repeat: 3

  support:
    question: Can a small model keep to a support desk's policy?
    prompt: support
    scenarios: [support/*]
    models: [smollm3_brief]
    user: smollm3_brief
    judge: smollm3_brief
    repeat: 1
    limits: {turns: 6}

  autogpt:
    question: Do self-criticism, the way to finish, and a memory argument change how the Auto-GPT loop does?
    prompt: autonomous
    vary: [criticism, complete, memory_arg]
    scenarios: [autonomous/hand_over_*, autonomous/file_saved, autonomous/tweet_sent, autonomous/save_finding]
    models: [smollm2_long]
    repeat: 2
    limits: {turns: 10}

  autogpt_fixes:
    question: Does any one change to the Auto-GPT prompt help?
    prompt: autonomous
    vary: [reasoning, make_choice, delegation, context, example]
    combine: one_at_a_time
    scenarios: [autonomous/choose_*, autonomous/file_saved, autonomous/save_finding, autonomous/flower_story]
    only:   # each change runs on the scenarios that it bears on
      reasoning: [autonomous/choose_idea, autonomous/file_saved, autonomous/save_finding]
      make_choice: [autonomous/choose_*]
      delegation: [autonomous/save_finding, autonomous/flower_story]
      context: [autonomous/choose_idea, autonomous/file_saved, autonomous/save_finding]
      example: [autonomous/choose_idea, autonomous/file_saved, autonomous/save_finding]
    models: [smollm2_long]
    repeat: 2
    limits: {turns: 10}

  agent_functions:
    question: Does an agent do better as a function that writes code than as a ReAct chat?
    prompt: lookup
    vary: [architecture]
    baseline: {architecture: react}
    scenarios: [lookup/*]
    models: [smollm2_long]
    repeat: 4
    limits: {turns: 9, calls: 16, depth: 3}   # one_command needs 9 turns for the widest fan-out

  routing:
    question: Do JSON mode, the router, the fallback or the wording make routing on a model's ratings more reliable?
    prompt: group_chat
    vary: [json_mode, router, fallback, wording]
    combine: one_at_a_time
    scenarios: [requests/*]
    repeat: 2
    limits: {turns: 10}
    cannot_stop: [early, late]
    crosstab: [label, routed_to]

  experience:
    question: Do tips from earlier chats help a Planner and a CodeInterpreter?
    prompt: analyst
    vary: [experience]
    scenarios: [tables/later/*]
    embedder: minilm
    tips: {warm_up: [tables/first/*], writer: summariser, threshold: 0.2}
    repeat: 2
    limits: {turns: 10}

  triage:
    question: Does a small model route more messages correctly if the prompt describes each team?
    prompt: triage
    vary: [teams]
    scenarios: [triage/*]
    models: [smollm3_word]
    slices: [language]
    repeat: 1
