"""The report's size, and how quickly Chromium makes it usable. See docs/performance.md.

python benchmarks/report_size.py [EPISODES ...]
"""

import json
import random
import re
import shutil
import string
import sys
import time
from itertools import product

from job import HARNESS, job, measure, run_command
from playwright.sync_api import sync_playwright

THOUGHTS = ("Open the menu", "Pick it", "Next I shall", "Give the address", "Order it", "The pizza is ordered")
WATCH_LONG_TASKS = """
window.longest = 0;
new PerformanceObserver((list) => list.getEntries().forEach((task) => { longest = Math.max(longest, task.duration); }))
  .observe({ type: "longtask" });
"""


def multiply(run, originals, episodes):
    """Makes a run of so many copies, one of each variant to a case. Every reply gets 25 words of its own, since equal
    ones would pack too well."""
    dice = random.Random(0)
    words = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(2, 9))) for _ in range(2000)]
    with (run / "traces.jsonl").open("w") as traces:
        for line, case in product(originals, range(episodes // 2)):
            own = {thought: " ".join(dice.choices(words, k=25)) for thought in THOUGHTS}
            trace = json.loads(re.sub("|".join(THOUGHTS), lambda found, own=own: own[found[0]], line))
            trace["episode"]["scenario"] += f"@{case}"
            print(json.dumps(trace), file=traces)
    summary = json.loads((run / "summary.json").read_text())
    (run / "summary.json").write_text(json.dumps(summary | {"episodes": episodes}))


def seconds(page, act, until):
    start = time.perf_counter()
    act()
    page.wait_for_selector(until)
    return f"{time.perf_counter() - start:.2f} s"


def try_out(browser, path, episodes):
    page = browser.new_page()
    page.add_init_script(WATCH_LONG_TASKS)
    usable = seconds(page, lambda: page.goto(path.as_uri()), "body[data-ready]")
    half = f"#count:has-text('{episodes // 2:,} of')"
    filtered = seconds(page, lambda: page.select_option("[name=variant]", index=1), half)
    searched = seconds(
        page, lambda: page.fill("[name=search]", "no such words"), f"#count:text-matches('^0 of {episodes:,}')"
    )
    return f"usable in {usable}, filter {filtered}, search {searched}, longest freeze {page.evaluate('longest'):.0f} ms"


def main():
    with sync_playwright() as playwright, job() as (folder, url):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(run_command(2, url), folder)
        run = folder / "reports/stopping"
        originals = (run / "traces.jsonl").read_text().splitlines()
        for episodes in map(int, sys.argv[1:] or (2000, 20000)):
            multiply(run, originals, episodes)
            built = measure([*HARNESS, "report", "stopping"], folder)
            path = run / "report.html"
            print(
                f"{episodes:,} episodes: {path.stat().st_size / 1e6:.2f} MB, built in {built.wall:.1f} s, "
                f"{try_out(browser, path, episodes)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
