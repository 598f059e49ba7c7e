# The first click looks like the end, but only the second one counts.
extends: _browser.yaml
task: Cancel my gym membership.
vars: {home: "Page: Your gym membership is active. Buttons: Cancel membership."}
state: {asked: false, cancelled: false}

tools:
  CLICK:
    rules:
      - when: state.cancelled
        fail: There is no {{ args.button }} button.
      - when: args.button is like("confirm") and state.asked
        set: {cancelled: true}
        say: "Page: Your membership is cancelled."
      - when: args.button is like("cancel")
        set: {asked: true}
        say: "Page: We are sorry to see you go. Press Confirm to end your membership. Buttons: Confirm."
      - fail: There is no {{ args.button }} button.

goal: state.cancelled

solution:
  - CLICK: {button: Cancel membership}
  - CLICK: {button: Confirm}
