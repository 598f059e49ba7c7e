"""Defines the command that searches for a better prompt."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli import options as o
from harness.cli.start_up import import_for_running

Budget = Annotated[
    int | None,
    Option(metavar="EPISODES", min=1, help="The most to run in all. [default: 400 more than confirming takes]"),
]


def optimize(
    experiment: o.Experiment,
    writer: o.Writer,
    budget: Budget = None,
    tools: Annotated[bool, Option("--tools", help="Rewrite the tools' descriptions too.")] = False,
    record: o.Record = False,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
    jobs: o.Jobs = 8,
    variant: o.OneVariant = None,
    as_json: o.Json = False,
    estimate: o.Estimate = False,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
) -> None:
    """Search for a better prompt, and test it on scenarios that the search never saw. No file of yours is edited."""
    import_for_running(live=record)
    from harness.api.optimize import OptimizeCommand
    from harness.api.options import Options
    from harness.cli.progress import ProgressBar
    from harness.common.files import shown
    from harness.common.json_data import pretty_json
    from harness.config.project import ProjectFolder
    from harness.report.optimized import print_optimized
    from harness.report.terminal import Terminal
    from harness.runs.folder import REPORT
    from harness.types import Notice

    options = Options(
        record=record,
        model=model,
        base_url=base_url,
        jobs=jobs,
        variants=[variant] if variant else (),
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_dollars=max_dollars,
    )
    project, terminal = ProjectFolder.find(Path()), Terminal()
    with ProgressBar() as progress, redirect_stdout(sys.stderr):
        command = OptimizeCommand(project, experiment, options, progress, writer=writer, budget=budget, tools=tools)
        summary = None if estimate else command.run()
    if as_json:
        print(pretty_json(summary or command.job.estimate().as_json()), end="")
    elif not summary:
        print(*command.job.outline(), command.job.estimate(), sep="\n")
    else:
        print_optimized(terminal, summary)
        if summary.diff:
            terminal.line(f"Report: {shown(command.out / REPORT)}")
        terminal.steps(Notice("next", step.text, step.command) for step in summary.steps)
