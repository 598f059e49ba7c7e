"""Writes docs/reference/cli.md from the real command line."""

import subprocess
import sys
from pathlib import Path

from harness.cli import app

PAGE = Path(__file__).parent / "reference" / "cli.md"


def help_of(*words):
    command = [sys.executable, "-m", "harness", *words, "--help"]
    return f"```text\n{subprocess.run(command, capture_output=True, text=True, check=True).stdout}```\n"


def text():
    intro = "Progress goes to standard error. With `--json`, standard output holds JSON alone."
    commands = [f"## {command.name}\n\n{help_of(command.name)}" for command in app.registered_commands]
    return "\n".join([f"# Command line\n\n{intro}\n", help_of(), *commands])


if __name__ == "__main__":
    PAGE.write_text(text())
