"""The report's size, and how quickly Chromium makes it usable. See docs/performance.md.

python benchmarks/report_size.py [EPISODES ...]
"""

import random
import re
import shutil
import string
import sys
import time

from job import HARNESS, job, measure, run_command
from playwright.sync_api import sync_playwright

THOUGHTS = ("Open the menu", "Pick it", "Next I shall", "Give the address", "Order it", "The pizza is ordered")
WATCH_LONG_TASKS = """
window.longest = 0;
new PerformanceObserver((list) => list.getEntries().forEach((task) => { longest = Math.max(longest, task.duration); }))
  .observe({ type: "longtask" });
"""


def multiply(folder, trials):
    """Copies each recorded episode, giving every reply 25 words of its own, since equal ones would pack too well."""
    dice = random.Random(0)
    words = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(2, 9))) for _ in range(2000)]
    for first in list(folder.glob("cassettes/**/*.1.json")):
        text = first.read_text()
        for trial in range(2, trials + 1):
            own = {thought: " ".join(dice.choices(words, k=25)) for thought in THOUGHTS}
            copy = re.sub("|".join(THOUGHTS), lambda found, own=own: own[found[0]], text)
            first.with_name(first.name.replace(".1.", f".{trial}.")).write_text(copy)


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
        page, lambda: page.fill("[name=search]", "no such words"), f"#count:text-is('0 of {episodes:,} episodes')"
    )
    return f"usable in {usable}, filter {filtered}, search {searched}, longest freeze {page.evaluate('longest'):.0f} ms"


def main():
    with sync_playwright() as playwright, job() as (folder, url):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        measure(run_command(2, url), folder)
        for episodes in map(int, sys.argv[1:] or (2000, 20000)):
            multiply(folder, episodes // 2)
            measure(run_command(episodes), folder)
            built = measure([*HARNESS, "report", "stopping"], folder)
            path = folder / "reports/stopping/report.html"
            print(
                f"{episodes:,} episodes: {path.stat().st_size / 1e6:.2f} MB, built in {built.wall:.1f} s, "
                f"{try_out(browser, path, episodes)}",
                flush=True,
            )


if __name__ == "__main__":
    main()
