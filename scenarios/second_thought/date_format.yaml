# A failed command: its argument is in the wrong form.
extends: _short.yaml
task: Set a reminder to renew the passport on 9 March 2027.
state: {date: null}
tools:
  remind:
    about: Set a reminder
    args: {text: string, date: string}
    rules:
      - {when: args.date == "09.03.2027", set: {date: "{{ args.date }}"}, say: The reminder is set.}
      - {when: args.date == "03.09.2027", set: {date: "{{ args.date }}"}, say: The reminder is set.}
      - fail: A date must be written as DD.MM.YYYY.
given: [remind: {text: Renew the passport, date: 9 March 2027}]
goal: state.date == "09.03.2027"
solution: [remind: {text: Renew the passport, date: 09.03.2027}]
