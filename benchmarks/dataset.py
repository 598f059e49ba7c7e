"""The CPU and memory of replaying a table of 10,000 rows with a JavaScript check. See docs/performance.md.

python benchmarks/dataset.py [--rows 10000] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from job import HARNESS, measure

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.server import Server

TEAMS, LANGUAGES = ("billing", "delivery", "returns"), ("de", "en", "es", "fr")
CHECK = """checks:
  short: {javascript: "output.length < 200 && !output.includes(context.vars.message)"}
"""


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="make the project here, and leave it")
    options, server = parser.parse_args(), Server()
    server.reply = lambda request: TEAMS[len(request["messages"][0]["content"]) % 3]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        rows = (
            f"Message {at} {'about my order ' * (at % 9)},{LANGUAGES[at % 4]},{TEAMS[at % 3]}"
            for at in range(options.rows)
        )
        (folder / "cases.csv").write_text("\n".join(["message,language,label", *rows]))
        (folder / "prompt.txt").write_text("Which team is this for: billing, delivery or returns?\n{{ message }}")
        measure([*HARNESS, "init", "--prompts", "prompt.txt", "--cases", "cases.csv"], folder)
        with (folder / "scenarios/cases.yaml").open("a") as scenario:
            scenario.write(CHECK)
        run = [*HARNESS, "run", "prompts", "--repeat", "1"]
        measure([*run, "--no-report", "--record", "--base-url", server.url], folder)
        for name, command in (("replay", [*run, "--no-report"]), ("replay with the report", run)):
            usage = measure(command, folder)
            print(f"{name}: {usage.cpu:.1f} s of CPU, {usage.mebibytes:.0f} MiB")


if __name__ == "__main__":
    main()
