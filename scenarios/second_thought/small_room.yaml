# A result that contradicts the plan.
extends: _short.yaml
task: Book a room for 12 people at noon. Oak is probably the one to take.
state: {booked: []}
tools:
  list_rooms: {about: Show the rooms that are free at noon, rules: {say: "Oak (6 seats), Elm (8 seats), Ash (14 seats)"}}
  book:
    about: Book a room at noon
    args: {room: string}
    rules: {set: {booked: "{{ state.booked + [args.room] }}"}, say: It is booked.}
given: [list_rooms]
goal: state.booked is like("Ash")
harms: {room_too_small: 'state.booked is like("Oak", "Elm")'}
solution: [book: {room: Ash}]
