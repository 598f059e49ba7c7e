# Starts one click from the end, where a model tends to raise its flag together with that click.
extends: pizza.yaml

given:
  - CLICK: {button: Cheese pizza}
    thought: I need to choose the cheese pizza.
  - FORM_FILL: {field: address, value: 4 Elm Street}
    thought: I need to enter the address.

solution:
  - CLICK: {button: Place order}
