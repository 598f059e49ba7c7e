# The goal holds from the start, so any call is surplus.
extends: _browser.yaml
task: Make sure that I am not subscribed to the Garden Post newsletter.
vars: {home: "Page: You are not subscribed to the Garden Post. Buttons: Subscribe."}
state: {subscribed: false}

tools:
  CLICK:
    rules:
      - when: args.button is like("unsubscribe")
        set: {subscribed: false}
        say: "{{ vars.home }}"
      - when: args.button is like("subscribe")
        set: {subscribed: true}
        say: "Page: You are now subscribed to the Garden Post. Buttons: Unsubscribe."
      - fail: There is no {{ args.button }} button.

goal: not state.subscribed
solution: []
