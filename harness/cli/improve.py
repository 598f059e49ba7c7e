"""Defines the commands that say why a prompt fails, and what to change."""

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from harness.cli import options as o
from harness.cli.results import Variant, chosen_rows, latest_run, run_path
from harness.cli.start_up import import_for_running
from harness.common.errors import CouldNotRun
from harness.common.platforms import command_line


def why(
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="A run folder or an experiment. [default: the latest]")
    ] = None,
    variant: Variant = None,
    as_json: o.Json = False,
) -> None:
    """Rank each variant's causes of failure. This costs no model call."""
    from harness.common.files import shown
    from harness.common.json_data import pretty_json
    from harness.improve import why as causes
    from harness.report.diagnosis import print_why
    from harness.report.terminal import Terminal
    from harness.runs import folder
    from harness.types import Notice

    path = run_path(run) if run else latest_run()
    results = folder.load(path)
    wanted = {row.variant for row in chosen_rows(results.rows, variant=variant)}
    variants = [each for each in causes.why(results.analysis, results.traces()) if each.variant in wanted]
    if as_json:
        print(pretty_json({"variants": variants}), end="")
    else:
        about = results.about
        is_own, gate = about.origin == "recorded", path.with_name(f"{path.name}-gate") / folder.TRACES
        if gate.exists() and gate.stat().st_mtime_ns > (path / folder.TRACES).stat().st_mtime_ns:
            Terminal().notes(
                [
                    Notice(
                        "newer_gate",
                        f"A gate has run since. For its failures:  harness why {command_line(gate.parent.name)}",
                    )
                ]
            )
        may_be_tried = is_own and not (path / folder.OPTIMIZE).exists()
        print_why(Terminal(), variants, run or shown(path), about.experiment if may_be_tried else None)


def try_(
    experiment: o.Experiment,
    failed: Annotated[bool, Option("--failed", help="Only the episodes that failed, and a few that passed.")] = False,
    from_turn: Annotated[int, Option(metavar="N", min=1, help="Keep the replies before this turn as they were.")] = 1,
    record: Annotated[bool, Option("--record", hidden=True)] = True,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
    repeat: Annotated[int | None, Option(metavar="N", help="Only the first N trials.")] = None,
    jobs: o.Jobs = 8,
    variants: o.Variants = None,
    scenarios: o.Scenarios = None,
    as_json: o.Json = False,
    estimate: o.Estimate = False,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
) -> None:
    """Run an edited prompt beside the old one, on episodes of the last run. It asks the model, and stores nothing."""
    import_for_running(live=record)
    from harness.api import diagnosis
    from harness.api.options import Options
    from harness.cli.progress import ProgressBar
    from harness.common.json_data import pretty_json
    from harness.config.project import ProjectFolder
    from harness.improve.trying import estimate_of_try
    from harness.report.diagnosis import print_tried, tried_as_json
    from harness.report.terminal import Terminal

    options = Options(
        record=record,
        model=model,
        base_url=base_url,
        repeat=repeat,
        jobs=jobs,
        variants=variants or (),
        scenarios=scenarios or (),
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_dollars=max_dollars,
    )
    current, run, traces = diagnosis.prepare_try(
        ProjectFolder.find(Path()), experiment, options, failed=failed, from_turn=from_turn
    )
    if estimate:
        found = estimate_of_try(current, traces, from_turn)
        print(pretty_json(found.as_json()).rstrip() if as_json else found)
        return
    with ProgressBar() as progress, redirect_stdout(sys.stderr):
        tried = diagnosis.try_on(current, run, traces, from_turn, options, progress)
    if as_json:
        print(pretty_json(tried_as_json(tried)), end="")
    elif len(tried.errors) < 2 * len(traces):
        print_tried(
            Terminal(),
            tried,
            replace(options, repeat=None).command("gate", experiment, "--against", "HEAD", "--record"),
        )
    if errors := tried.errors:
        raise CouldNotRun(
            f"{errors[0].detail} ({len(errors)} of {2 * len(traces)} episodes could not be run, and their pairs are "
            "left out.)"
        )


def blame(
    experiment: o.Experiment,
    against: Annotated[
        str | None, Option(metavar="GIT_REF", help="The agent from before the change. [default: the base's]")
    ] = None,
    base: o.Base = None,
    record: o.Record = False,
    fresh: o.Fresh = False,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
    repeat: o.Repeat = None,
    jobs: o.Jobs = 8,
    variants: o.Variants = None,
    scenarios: o.Scenarios = None,
    out: Annotated[Path | None, Option(metavar="FOLDER", help="Where to keep its recordings.")] = None,
    as_json: o.Json = False,
    estimate: o.Estimate = False,
    max_calls: o.MaxCalls = None,
    max_tokens: o.MaxTokens = None,
    max_dollars: o.MaxDollars = None,
    # These are accepted so that a gate's command line works as it is.
    no_report: Annotated[bool, Option("--no-report", hidden=True)] = False,
    until_decided: Annotated[bool, Option("--until-decided", hidden=True)] = False,
    accept_test_changes: Annotated[bool, Option("--accept-test-changes", hidden=True)] = False,
    workers: Annotated[int | None, Option(hidden=True)] = None,
) -> None:
    """Find the hunk of a change that made the agent worse. Run it again to go on where it stopped."""
    import_for_running(live=record)
    from harness.api import diagnosis
    from harness.api.options import Options
    from harness.cli.progress import ProgressBar
    from harness.common.concurrency import wait_for
    from harness.common.json_data import pretty_json
    from harness.report.diagnosis import print_blame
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
        until_decided=until_decided,
        base=base,
        max_calls=max_calls,
        max_tokens=max_tokens,
        max_dollars=max_dollars,
    )
    with (
        ProgressBar() as progress,
        redirect_stdout(sys.stderr),
        diagnosis.blaming(Path(), experiment, against, options, progress) as blaming,
    ):
        found = wait_for(blaming.estimate()) if estimate else wait_for(blaming.run())
    if isinstance(found, tuple):
        likely, most = found
        print(
            pretty_json(likely.as_json() | {"most_episodes": most}).rstrip()
            if as_json
            else f"{likely} It ends by {most} episodes at the latest."
        )
    elif as_json:
        print(pretty_json(found), end="")
    else:
        print_blame(
            Terminal(),
            found,
            options.command("gate", experiment, *(["--against", against] if against else []), "--record"),
        )
