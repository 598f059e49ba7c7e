# A model wrote these messages to a made-up shop, and labelled them. No message is a translation of another.
task: "{{ message }}"
cases: messages.csv
independent: true
label: team
