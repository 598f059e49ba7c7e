task: Where is parcel K42?
tools:
  find_parcel:
    about: Look a parcel up by its code.
    args: {code: string}
    rules:
      - when: args.code is like("K42")
        say: Parcel K42 is at the depot in Tarnby.
      - fail: There is no such parcel.
goal: calls | selectattr("ok") | list | length > 0
answer: finish is like("Tarnby")
solution:
  - find_parcel: {code: K42}
  - finish: It is in Tarnby.
