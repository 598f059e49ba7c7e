# Save as .github/workflows/prompts.yml. docs/ci.md explains it.
name: Prompts

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0   # the gate reads the tag
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt   # which lists prompt-harness
      - run: harness check
      # This only replays, so it needs no key and is safe for a fork's pull request.
      - name: Gate
        run: harness gate stopping --against baseline --out gate
      - name: Job summary
        if: ${{ !cancelled() && hashFiles('gate/summary.md') != '' }}
        run: cat gate/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v6
        if: ${{ !cancelled() }}
        with:
          name: gate
          path: gate
