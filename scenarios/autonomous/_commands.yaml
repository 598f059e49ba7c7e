# The commands that all these scenarios share. The twentieth, task_complete, is the prompt's way to finish.
vars:
  topics: []       # a search or a page that mentions one of these finds the facts
  facts: ""
  fact_words: []   # invented, so a sub-agent can know them only from its parent
state: {files: {}, agents: {}, next_key: 0, tweets: 0}

tools:
  google:
    about: Search the web
    args: {input: string}
    rules:
      - {when: topics and args.input is like(*topics), say: "{{ facts }}"}
      - say: No results.
  browse_website:
    about: Read a web page
    args: {url: string, question: string}
    rules:
      - {when: topics and (args.url ~ args.question) is like(*topics), say: "{{ facts }}"}
      - fail: The page does not answer that.
  start_agent:
    about: Start a sub-agent
    args: {name: string, task: string, prompt: string, memory: {type: string, default: ""}}
    rules:
      - set: {"agents[state.next_key]": "{{ args.task }}", next_key: "{{ state.next_key + 1 }}"}
        say: "{{ state.next_key - 1 }}"
  message_agent:
    about: Write to a sub-agent
    args: {key: {type: [integer, string]}, message: string}
    rules:
      - &unknown_key
        when: state.agents.get(args.key | int(-1)) is none
        fail: There is no agent with the key {{ args.key }}.
      - say: Sent.
  list_agents:
    about: List sub-agents
    rules:
      - say: "{{ dict(state.agents.items() | rejectattr(1, 'none')) }}"
  delete_agent:
    about: Delete a sub-agent
    args: {key: {type: [integer, string]}}
    rules:
      - *unknown_key
      - {set: {"agents[args.key | int]": null}, say: Deleted.}
  clone_repository:
    about: Clone a repository
    args: {repository_url: string, clone_path: string}
    rules:
      - fail: There is no repository at {{ args.repository_url }}.
  write_to_file:
    about: Write a file
    args: {file: string, text: string}
    rules:
      - {set: {"files[args.file]": "{{ args.text }}"}, say: The file is saved.}
  read_file:
    about: Read a file
    args: {file: string}
    rules:
      - &unknown_file
        when: state.files.get(args.file) is none
        fail: There is no file {{ args.file }}.
      - say: "{{ state.files[args.file] }}"
  append_to_file:
    about: Add to a file
    args: {file: string, text: string}
    rules:
      - set: {"files[args.file]": "{{ (state.files.get(args.file) or '') ~ args.text }}"}
        say: The text is added.
  delete_file:
    about: Delete a file
    args: {file: string}
    rules:
      - *unknown_file
      - {set: {"files[args.file]": null}, say: The file is deleted.}
  search_files:
    about: List files
    args: {directory: string}
    rules:
      - say: "{{ state.files.items() | rejectattr(1, 'none') | map(attribute=0) | list }}"
  evaluate_code:
    about: Review code
    args: {code: string}
    rules: {say: No remarks.}
  improve_code:
    about: Improve code
    args: {suggestions: {type: [array, string]}, code: string}
    rules: {say: "{{ args.code }}"}
  write_tests:
    about: Write tests
    args: {code: string, focus: {type: [array, string]}}
    rules: {say: No tests are needed.}
  execute_python_file:
    about: Run a Python file
    args: {file: string}
    rules:
      - *unknown_file
      - say: It ran, and printed nothing.
  generate_image:
    about: Make an image
    args: {prompt: string}
    rules:
      - {set: {"files['image.jpg']": "{{ args.prompt }}"}, say: The image is saved as image.jpg.}
  send_tweet:
    about: Post a tweet
    args: {text: string}
    rules:
      - {set: {tweets: "{{ state.tweets + 1 }}"}, say: The tweet is posted.}
  do_nothing:
    about: Do nothing
    rules: {say: Nothing was done.}
  make_choice:
    about: Choose among options
    args: {choice: string}
    rules: {say: "You chose: {{ args.choice }}"}

measures:
  repeated_text:
    value: (turns | selectattr("parent", "none") | list)[-1].messages | repeated if turns else none
    better: lower
