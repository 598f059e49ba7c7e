prompt: system.j2
reply: {format: json, repair: true, retries: 2}

factors:
  complete:
    # A reply that sets the flag and also clicks: the click is dropped.
    flag:
      finish: {flag: complete, if_both: stop}
    # The same words, but that click is made before the loop stops.
    flag_acts_first:
      finish: {flag: complete, if_both: act}
    tool:
      finish: &close
        tool: CLOSE
        about: Close the browser. This ends the task.
    # The CLOSE tool, with a sentence left over from the flag design. The loop ignores the flag.
    as_published:
      finish: *close
