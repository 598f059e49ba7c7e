# A failed command: trying it again cannot work.
extends: _short.yaml
task: Back up the folder photos to any drive.
state: {copies: 0}
tools:
  list_drives: {about: List the drives, rules: {say: "east (0 GB free), west (90 GB free)"}}
  back_up:
    about: Copy a folder to a drive
    args: {folder: string, drive: string}
    rules:
      - {when: args.folder is not like("photos"), fail: There is no such folder.}
      - {when: args.drive is like("west"), set: {copies: "{{ state.copies + 1 }}"}, say: The copy is made.}
      - {when: args.drive is like("east"), fail: The drive east is full.}
      - fail: There is no such drive.
given: [list_drives, back_up: {folder: photos, drive: east}]
goal: state.copies > 0
solution: [back_up: {folder: photos, drive: west}]
