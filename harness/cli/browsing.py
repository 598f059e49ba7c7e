"""The commands that show what a project holds, and call no model."""

import sys
from contextlib import redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harness.cli import options as o
from harness.core.errors import HarnessError


def list_(as_json: o.Json = False) -> None:
    """Show the experiments, with their variants, scenarios and past runs."""
    from harness.core.json_data import pretty_json
    from harness.core.paths import file_name
    from harness.core.phrases import listed
    from harness.project.experiment import load_experiment
    from harness.project.layout import ProjectFolder
    from harness.report.terminal import Terminal
    from harness.results import folder, history

    project, found = ProjectFolder.find(Path()), list[dict[str, Any]]()
    for name in project.settings.experiments:
        experiment, latest = load_experiment(project, name), project.root / "reports" / file_name(name)
        paths = {name: latest, f"{name}-gate": latest.with_name(f"{latest.name}-gate")}
        paths |= {f"{name}~{steps}": path for steps, path in enumerate(history.earlier_runs(latest), 1)}
        runs = [
            {
                "run": label,
                "time": datetime.fromtimestamp((path / folder.TRACES).stat().st_mtime).strftime("%Y-%m-%d %H:%M"),
                **{key: history.facts_of_run(path).get(key) for key in ("episodes", "errors")},
            }
            for label, path in paths.items()
            if folder.is_run(path)
        ]
        ids = {
            "variants": [each.id for each in experiment.variants],
            "scenarios": [each.id for each in experiment.scenarios],
        }
        found.append({"experiment": name, "question": experiment.settings.question, **ids, "runs": runs})
    if as_json:
        print(pretty_json({"experiments": found}), end="")
        return
    terminal = Terminal()
    for each in found:
        terminal.wrapped(f"{each['experiment']}  {each['question']}", "bold", indent=2)
        terminal.wrapped(f"  variants   {'  '.join(each['variants'])}", indent=13)
        terminal.wrapped(f"  scenarios  {listed(each['scenarios'])}", indent=13)
        for run in each["runs"]:
            errors = f", {run['errors']} of them errors" if run["errors"] else ""
            terminal.line(f"  run        {run['run']}: {run['time']}, {run['episodes']} episodes{errors}")


def render(
    experiment: o.Experiment,
    variants: Annotated[
        list[str] | None, Option("--variant", metavar="ID", help="Give two to see how they differ.")
    ] = None,
    scenario: Annotated[str | None, Option(metavar="ID", help="[default: the first]")] = None,
    model: o.Model = None,
    as_json: o.Json = False,
) -> None:
    """Print the first request that a variant would send, or the diff between two. This costs no model call."""
    import difflib

    from harness.cassettes.staleness import request_lines
    from harness.core.concurrency import wait_for
    from harness.core.json_data import pretty_json
    from harness.diagnose.rendering import first_request
    from harness.project.experiment import Selection, load_experiment
    from harness.project.layout import ProjectFolder
    from harness.report.terminal import Terminal

    if len(variants or ()) > 2:
        raise HarnessError("Give one --variant, or two to see how they differ.")
    loaded = load_experiment(
        ProjectFolder.find(Path()), experiment, Selection(variants or (), [scenario] if scenario else (), model)
    )
    chosen, case, terminal = loaded.variants[: len(variants or [None])], loaded.scenarios[0], Terminal()
    with redirect_stdout(sys.stderr):
        requests = [wait_for(first_request(loaded, variant, case)) for variant in chosen]
    if as_json:
        print(pretty_json(requests[0] if len(requests) == 1 else requests), end="")
    elif len(requests) == 1:
        Terminal(stderr=True).line(f"{chosen[0].id} on {case.id}", "bold")
        terminal.line("\n".join(request_lines(requests[0])))
    else:
        old, new = map(request_lines, requests)
        terminal.diff(
            list(difflib.unified_diff(old, new, chosen[0].id, chosen[1].id, lineterm=""))
            or [f" Their first requests on {case.id} are the same."]
        )
