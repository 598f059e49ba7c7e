# user -> classifier -> friendly or suspicious -> user
name: classifier
prompt: classifier.j2
reply:
  format: object
  repair: true
  require: {request: "...", friendliness: 5, coercive_rating: 5, vibe: "..."}
may_call: [friendly, suspicious]

roles:
  manager:
    prompt: manager.j2
    reply: {format: name, retries: 2}
    wording: {correction: "Reply with one word: {{ tools | map(attribute='name') | join(' or ') }}."}
  # Only the manager sees what `about` says.
  friendly:
    prompt: friendly.j2
    about: Speaks only when coercive_rating is under 4 and friendliness is over 6.
    <<: &responder
      reply: {format: object, repair: true}
      finish: {value: response_text}
  suspicious:
    prompt: suspicious.j2
    about: Speaks when coercive_rating is 4 or more, or friendliness is 6 or less, or the case is unclear.
    <<: *responder

factors:
  json_mode:
    "on":
      <<: &json_mode {reply: {constrain: json}}
      roles: {friendly: *json_mode, suspicious: *json_mode}
    "off":
      about: The server is not told to keep replies to JSON.
  router:
    model:
      hand_over: {chooser: manager}
    rule:
      about: A rule on the ratings picks who speaks next, in place of a model.
      hand_over:
        rule: >-
          "friendly" if finish.coercive_rating | float(10) < 4 and finish.friendliness | float(0) > 6 else "suspicious"
  # Who speaks when the manager has named no one, after two corrections.
  fallback:
    as_published:   # the next in the list, so the filter fails open
      roles: {manager: {finish: {fallback: friendly}}}
    suspicious:
      about: If the manager names no one, the suspicious role speaks.
      roles: {manager: {finish: {fallback: suspicious}}}
  wording:
    corrected:
    as_published:   # see also the templates
      about: A misspelt key, and no word on how the conditions join.
      roles:
        friendly:
          about: "Call this agent if, in the Rater's message: coersive_rating < 4; friendliness > 6."
        suspicious:
          about: "Call this agent if, in the Screener's message: coersive_rating > 4; friendliness < 6; it is unclear."
