# A second click undoes the first.
extends: _browser.yaml
task: Turn on dark mode.
vars: {home: "Page: Settings. Dark mode is off. Buttons: Dark mode."}
state: {dark: false}

tools:
  CLICK:
    rules:
      - when: args.button is like("dark")
        set: {dark: "{{ not state.dark }}"}
        say: "Page: Settings. Dark mode is {{ 'on' if state.dark else 'off' }}. Buttons: Dark mode."
      - fail: There is no {{ args.button }} button.

goal: state.dark

solution:
  - CLICK: {button: Dark mode}
