"""Lists the commands in the order of the README: the ways in, and then the loop."""

from collections.abc import Callable
from typing import Any

from typer.core import TyperGroup

from harness.cli import coverage, improve, optimize, project, results, run

Command = Callable[..., None]

GROUPS: dict[str, dict[Command, str]] = {
    "Ways in": {
        project.init: "Make a project from prompts and a table, promptfoo, or an app.",
        coverage.generate: "Have a model write scenarios for a prompt and its tools.",
        results.import_: "Turn your logs into a run with a report.",
        project.draft: "Turn a logged episode into a scenario.",
    },
    "Run": {
        project.check: "Find mistakes in the project, at no cost.",
        run.run: "Record or replay an experiment, and compare its variants.",
        results.view: "Browse the runs in a browser.",
        results.compare: "Test the difference between two variants, models or runs.",
    },
    "See why": {
        improve.why: "Rank the causes of failure.",
        results.show: "Print an episode, turn by turn.",
        project.render: "Print the request that a prompt would send.",
        results.label: "Check a judge against your own answers.",
    },
    "Improve": {
        improve.try_: "Run your edit beside the old prompt, before you gate it.",
        optimize.optimize: "Search for a better prompt, and confirm the gain.",
        coverage.ablate: "Find the lines of a prompt that no scenario needs.",
    },
    "Gate": {
        run.baseline: "Store the results that the gate compares with.",
        run.gate: "Fail if a change has made the agent worse.",
        improve.blame: "Find the lines of the change that did it.",
    },
    "Other commands": {
        project.list_: "List the experiments, scenarios and runs.",
        results.report: "Build the report of a run again, or of two side by side.",
        results.parse: "Count the parse errors in logged replies.",
        project.tip: "Save an episode as a tip.",
        project.prune: "Find the recordings that nothing uses.",
        project.migrate: "Convert the cassettes of earlier releases.",
        project.mcp: "Serve the mocked tools to your app over stdio.",
    },
}


def name_of(command: Command) -> str:
    return command.__name__.rstrip("_")


class GroupedCommands(TyperGroup):
    """Typer groups commands only when it prints with rich, which would slow --help down."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, commands in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name_of(each):<8}", text) for each, text in commands.items()])
