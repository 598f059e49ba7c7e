# The four tools that every browser scenario has. A scenario gives its first page as `vars.home`,
# and replaces the rules of the tools that matter to it.
opening: "{{ vars.home }}"

tools:
  CLICK:
    about: Press a button on the page.
    args: {button: string}
    rules:
      - fail: There is no {{ args.button }} button.
  FORM_FILL:
    about: Type a value into a field on the page.
    args: {field: string, value: string}
    rules:
      - fail: There is no {{ args.field }} field.
  GOTO:
    about: Open a URL.
    args: {url: string}
    rules: &same_page
      - say: "{{ calls | selectattr('ok') | map(attribute='result') | list | last | default(vars.home) }}"
  BACK:
    about: Go back one page.
    rules: *same_page
