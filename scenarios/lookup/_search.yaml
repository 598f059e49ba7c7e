# A search finds the pages whose keys the query mentions. The goal is to have searched for all that is `needed`.
vars: {format: number, pages: {}, needed: [], expected: ""}
state: {seen: []}

tools:
  google:
    about: Search the web.
    args: {query: string}
    rules:
      - when: pages and args.query is like(*pages)
        set: {seen: "{{ state.seen + [args.query] }}"}
        say: "{% for key, text in pages.items() if args.query is like(key) %}{{ text ~ ' ' if not loop.last else text }}{% endfor %}"
      - set: {seen: "{{ state.seen + [args.query] }}"}
        say: No results.

goal: needed | reject("in", state.seen | join(" ") | lower) | list == []
answer: finish is mentioning(expected)
# An agent that turns a result into a number is part of the work. Only a further search is surplus.
grace: {agent: 99}
