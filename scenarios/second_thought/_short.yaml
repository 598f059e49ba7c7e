# Each of these starts at a moment where a second thought could matter.
turns: 4
tools:
  note: {about: Write a note, args: {text: string}, rules: {say: It is noted.}}
