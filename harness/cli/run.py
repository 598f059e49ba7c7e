"""Defines the commands that run episodes."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options as o
from harness.cli.exits import own_exit_status
from harness.cli.start_up import import_for_running


def announce(folder: Path, *, open_report: bool = False, quiet: bool = False) -> None:
    from harness.common.files import shown
    from harness.report.terminal import Terminal
    from harness.runs.folder import REPORT

    report = folder / REPORT if folder.is_dir() else folder
    Terminal(stderr=quiet).line(f"Report: {shown(report)}" if report.exists() else f"Results: {shown(folder)}")
    if open_report and report.exists():
        import webbrowser

        webbrowser.open(report.absolute().as_uri())


def run(
    experiment: o.Experiment,
    record: o.Record = False,
    fresh: o.Fresh = False,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
    repeat: o.Repeat = None,
    jobs: o.Jobs = 8,
    variants: o.Variants = None,
    scenarios: o.Scenarios = None,
    out: o.Out = None,
    no_report: o.NoReport = False,
    open_report: o.Open = False,
    as_json: o.Json = False,
    details: o.Details = False,
    estimate: o.Estimate = False,
    until_decided: Annotated[
        bool, typer.Option("--until-decided", help="Stop an A/B once the evidence allows. --repeat is the cap.")
    ] = False,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
    cluster: o.Cluster = None,
    workers: o.Workers = None,
) -> None:
    """Replay or record an experiment, and compare its variants.

    The run folder is reports/EXPERIMENT unless --out says otherwise.
    """
    import_for_running(live=record)
    from harness.api import commands
    from harness.api.options import Options
    from harness.cli.progress import ProgressBar
    from harness.common.json_data import pretty_json
    from harness.config.project import ProjectFolder
    from harness.report.terminal import Terminal

    options = Options(
        record=record,
        fresh=fresh,
        model=model,
        base_url=base_url,
        repeat=repeat,
        jobs=jobs,
        variants=variants or (),
        scenarios=scenarios or (),
        out=out,
        report=not no_report,
        until_decided=until_decided,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_dollars=max_dollars,
        cluster=cluster,
        workers=workers,
    )
    project = ProjectFolder.find(Path())
    if estimate:
        found = commands.estimate(project, experiment, options)
        print(pretty_json(found.as_json()).rstrip() if as_json else found)
        return
    with ProgressBar() as progress, redirect_stdout(sys.stderr):  # the user's own Python may print
        finished, folder = commands.run(project, experiment, options, progress)
    analysis = finished.results.analysis
    if as_json:
        print(finished.results.summary, end="")
        Terminal(stderr=True).notes(analysis.about.notices)
    elif analysis.errors < len(analysis.rows):
        Terminal().run(analysis, details=details)
        Terminal().since_last(finished)
    if analysis.errors < len(analysis.rows):
        announce(folder, open_report=open_report, quiet=as_json)
    if finished.error:
        raise finished.error
    if not as_json:
        Terminal().next_after_run(analysis, str(out or experiment))


def baseline(
    experiment: o.Experiment,
    record: o.Record = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="With --record: replace the stored results.")] = False,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
    repeat: Annotated[int | None, typer.Option(metavar="N", help="Trials of each scenario. [default: 5 to 20]")] = None,
    jobs: o.Jobs = 8,
    variants: o.Variants = None,
    scenarios: o.Scenarios = None,
    as_json: o.Json = False,
    estimate: o.Estimate = False,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
    cluster: o.Cluster = None,
    workers: o.Workers = None,
    no_report: Annotated[bool, typer.Option("--no-report", hidden=True)] = False,  # so that a run's flags work
) -> None:
    """Store the results that the gate compares with, in baselines/EXPERIMENT.jsonl.

    If that file is there, only new and edited scenarios are filled in, unless you give --fresh.
    """
    import_for_running(live=record)
    from harness.api import commands
    from harness.api.options import Options
    from harness.cli.progress import ProgressBar
    from harness.common.json_data import pretty_json
    from harness.config.project import ProjectFolder
    from harness.report.baseline import as_json_data, print_stored
    from harness.report.terminal import Terminal

    options = Options(
        record=record,
        fresh=fresh,
        model=model,
        base_url=base_url,
        repeat=repeat,
        jobs=jobs,
        variants=variants or (),
        scenarios=scenarios or (),
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_dollars=max_dollars,
        cluster=cluster,
        workers=workers,
    )
    project = ProjectFolder.find(Path())
    if estimate:
        found = commands.estimate_of_baseline(project, experiment, options)
        print(pretty_json(found.as_json()).rstrip() if as_json else found)
        return
    with ProgressBar() as progress, redirect_stdout(sys.stderr):
        stored = commands.baseline(project, experiment, options, progress)
    if as_json:
        print(pretty_json(as_json_data(stored)), end="")
    else:
        print_stored(
            Terminal(), stored, lambda word, *flags: replace(options, repeat=None).command(word, experiment, *flags)
        )


def gate(
    experiment: o.Experiment,
    against: o.Against = None,
    base: o.Base = None,
    record: o.Record = False,
    fresh: o.Fresh = False,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
    repeat: o.Repeat = None,
    jobs: o.Jobs = 8,
    variants: o.Variants = None,
    scenarios: o.Scenarios = None,
    out: o.Out = None,
    no_report: o.NoReport = False,
    open_report: o.Open = False,
    as_json: o.Json = False,
    estimate: o.Estimate = False,
    until_decided: o.GateUntilDecided = False,
    accept_test_changes: o.AcceptTestChanges = False,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
    cluster: o.Cluster = None,
    workers: o.Workers = None,
) -> None:
    """Fail if the prompt has got worse than its baseline.

    Writes junit.xml, summary.md and gate.json into the run folder, which is reports/EXPERIMENT-gate unless --out
    says otherwise.
    """
    import_for_running(live=record)
    from harness.api import commands
    from harness.api.options import Options
    from harness.cli.progress import ProgressBar
    from harness.common.json_data import pretty_json
    from harness.report.terminal import Terminal

    options = Options(
        record=record,
        fresh=fresh,
        model=model,
        base_url=base_url,
        repeat=repeat,
        jobs=jobs,
        variants=variants or (),
        scenarios=scenarios or (),
        out=out,
        report=not no_report,
        until_decided=until_decided,
        accept_test_changes=accept_test_changes,
        base=base,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_dollars=max_dollars,
        cluster=cluster,
        workers=workers,
    )
    if estimate:
        found = commands.estimate_of_gate(Path(), experiment, against, options)
        print(pretty_json(found.as_json()).rstrip() if as_json else found)
        return
    with ProgressBar() as progress, redirect_stdout(sys.stderr), own_exit_status():
        summary, folder = commands.gate(Path(), experiment, against, options, progress)
    if as_json:
        print(pretty_json(summary), end="")
    if not as_json or summary.verdict == "error":
        Terminal(stderr=summary.verdict == "error").gate(summary)
    announce(folder, open_report=open_report, quiet=as_json)
    raise typer.Exit(summary.exit_status)
