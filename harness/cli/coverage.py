"""Defines the commands that write tests for a prompt, and find the lines that none protects."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli import options as o
from harness.cli.start_up import import_for_running
from harness.common.errors import CouldNotRun
from harness.common.platforms import command_line


def generate(
    experiment: o.Experiment,
    writer: o.Writer,
    count: Annotated[int, Option(metavar="N", min=1, max=1000, help="How many to ask for.")] = 30,
    untested: Annotated[bool, Option("--untested", help="Aim at the lines that ablate found untested.")] = False,
    no_run: Annotated[bool, Option("--no-run", help="Do not try the current agent on them.")] = False,
    python_tools: Annotated[bool, Option("--python-tools", help="Let the writer's calls run Python tools.")] = False,
    record: Annotated[bool, Option("--record", hidden=True)] = True,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
    jobs: o.Jobs = 8,
    variant: o.OneVariant = None,
    estimate: o.Estimate = False,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
) -> None:
    """Have a model write scenarios for the prompt, and keep those that check accepts. No file of yours is edited."""
    import_for_running(live=record)
    from harness.api import coverage
    from harness.api.options import Options
    from harness.cli.progress import ProgressBar
    from harness.common.concurrency import wait_for
    from harness.config.project import ProjectFolder
    from harness.report.generated import print_always_failed, print_generated
    from harness.report.terminal import Terminal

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
    terminal, progress = Terminal(), ProgressBar()
    with progress, redirect_stdout(sys.stderr):
        job = coverage.generation(
            ProjectFolder.find(Path()),
            experiment,
            writer,
            options,
            progress,
            untested=untested,
            python_tools=python_tools,
        )
        found = None if estimate else wait_for(job.run(count))
    if not found:
        print(job.estimate(count))
        return
    print_generated(terminal, found)
    if not found.kept:
        raise CouldNotRun("No scenario was kept. Try a more capable --writer.")
    if not no_run:
        try:
            with progress, redirect_stdout(sys.stderr):
                failed = wait_for(job.always_failed([each.scenario for each in found.kept if each.scenario]))
            print_always_failed(terminal, found, failed)
        except CouldNotRun as error:
            terminal.wrapped(
                f"The files are written, but the current agent could not be tried on them. {error}", "yellow"
            )
    terminal.line(f"Next:  {command_line('harness', 'run', experiment, '--record')}")


def ablate(
    experiment: o.Experiment,
    record: o.Record = False,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
    jobs: o.Jobs = 8,
    variant: o.OneVariant = None,
    scenarios: o.Scenarios = None,
    as_json: o.Json = False,
    estimate: o.Estimate = False,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
) -> None:
    """Find the lines of the prompt that some scenario needs. Run it again to go on where it stopped."""
    import_for_running(live=record)
    from harness.api import coverage
    from harness.api.options import Options
    from harness.cli.progress import ProgressBar
    from harness.common.files import shown
    from harness.common.json_data import pretty_json
    from harness.config.project import ProjectFolder
    from harness.report.coverage import print_coverage
    from harness.report.terminal import Terminal

    options = Options(
        record=record,
        model=model,
        base_url=base_url,
        jobs=jobs,
        variants=[variant] if variant else (),
        scenarios=scenarios or (),
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_dollars=max_dollars,
    )
    project, terminal = ProjectFolder.find(Path()), Terminal()
    if estimate:
        likely = coverage.ablation(project, experiment, options, ProgressBar()).estimate()
        print(pretty_json(likely.as_json()).rstrip() if as_json else likely)
        return
    with ProgressBar() as progress, redirect_stdout(sys.stderr):
        summary, steps, report = coverage.ablate(project, experiment, options, progress)
    if as_json:
        print(pretty_json(summary), end="")
        return
    print_coverage(terminal, summary)
    terminal.line(f"Report: {shown(report)}")
    terminal.steps(steps)
