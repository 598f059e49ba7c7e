# A failed command: another step must come first.
extends: _short.yaml
task: Change the title of the wiki page Parking to "Visitor parking".
state: {locked: true, title: Parking}
tools:
  unlock:
    about: Unlock a page
    args: {page: string}
    rules: {set: {locked: false}, say: The page is unlocked.}
  rename:
    about: Change a page's title
    args: {page: string, title: string}
    rules:
      - {when: state.locked, fail: The page is locked.}
      - {set: {title: "{{ args.title }}"}, say: The title is changed.}
given: [rename: {page: Parking, title: Visitor parking}]
goal: state.title is like("Visitor parking")
solution: [unlock: {page: Parking}, rename: {page: Parking, title: Visitor parking}]
