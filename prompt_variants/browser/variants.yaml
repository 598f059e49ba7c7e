prompt: system.j2
reply: {format: json, repair: true, retries: 2}

factors:
  complete:
    flag:
      about: It finishes with a flag. A click in the same reply is dropped.
      finish: {flag: complete, if_both: stop}
    flag_acts_first:
      about: The same words, but that click is made before it stops.
      finish: {flag: complete, if_both: act}
    tool:
      about: It finishes by calling a CLOSE tool.
      finish: &close
        tool: CLOSE
        about: Close the browser. This ends the task.
    as_published:
      about: The CLOSE tool, with a leftover sentence on the flag, which is ignored.
      finish: *close
