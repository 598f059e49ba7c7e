"""Defines the commands that make, show, check and tidy a project."""

import re
import sys
from contextlib import redirect_stdout, suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from harness.cli import options as o
from harness.cli.results import Failed, Scenario, Trial, Variant, chosen_rows, run_path
from harness.common.errors import HarnessError
from harness.common.phrases import and_more
from harness.common.platforms import command_line

if TYPE_CHECKING:
    from harness.starter.links import NewProject


def init(
    places: Annotated[list[Path] | None, Argument(metavar="[FOLDER]", help="Where to make it.")] = None,
    prompts: Annotated[
        list[Path] | None,
        Option(metavar="FILE...", help="Prompts to compare: texts, or chat messages in JSON or YAML."),
    ] = None,
    cases: Annotated[Path | None, Option(metavar="FILE", help="With --prompts: a CSV, JSONL or xlsx table.")] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="With --cases: the column with the right class.")
    ] = None,
    inputs: Annotated[
        list[str] | None,
        Option("--input", metavar="COLUMN", help="With --cases: a column to send, if no prompt names any."),
    ] = None,
    schema: Annotated[Path | None, Option(metavar="FILE", help="With --prompts: a JSON Schema for the reply.")] = None,
    system: Annotated[Path | None, Option(metavar="FILE", help="An agent's system prompt.")] = None,
    tools: Annotated[Path | None, Option(metavar="FILE", help="With --system: its tool definitions, in JSON.")] = None,
    model: Annotated[str, Option(metavar="NAME", help="With --prompts or --system: the model to ask.")] = "gpt-6-luna",
    promptfoo: Annotated[Path | None, Option(metavar="FILE", help="Bring over a promptfoo suite.")] = None,
    agent: Annotated[
        str | None, Option(metavar="COMMAND", help='For your own app, as in "python app.py {task}".')
    ] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="For a service: where it takes a message.")] = None,
    body: Annotated[
        str | None, Option(metavar="JSON", help='With --url: its request, as in \'{"text": "{task}"}\'.')
    ] = None,
    ci: Annotated[
        str | None, Option(metavar="github", help="Also write a workflow. This works in an existing project too.")
    ] = None,
) -> None:
    """Make a project. With no option it is a small one that runs at once, with no key. Nothing is overwritten."""
    from harness.config.project import yaml_file
    from harness.report.terminal import Terminal
    from harness.starter import for_app, for_prompts, for_system, links, scaffold
    from harness.starter.promptfoo.project import project_for_promptfoo
    from harness.types import Notice

    # An option takes one value, so the further files after --prompts arrive among the arguments.
    more = [path for path in places or () if prompts and (path.is_file() or (path.suffix and not path.is_dir()))]
    folder, *extra = [path for path in places or () if path not in more] or [Path()]
    if extra or bool(prompts) != bool(cases) or sum(map(bool, (agent or url, prompts, promptfoo, system))) > 1:
        ways = "--agent, --promptfoo, --system, and --prompts with --cases"
        raise HarnessError(f"Give one folder, and at most one of {ways}.")
    if tools and not system:
        raise HarnessError("--tools goes with --system, the prompt of the agent that has them.")
    if (label or inputs or schema) and not cases:
        raise HarnessError("--label, --input and --schema go with --prompts and --cases.")
    if body and not url:
        raise HarnessError("--body is the request of a service. Give its --url too.")
    if ci not in (None, "github"):
        raise HarnessError(
            '--ci: there is a workflow for "github" only. Elsewhere, run harness gate as docs/how-to/ci.md says.'
        )
    is_new = bool(not ci or agent or url or prompts or promptfoo or system or not yaml_file(folder, "harness"))
    steps = []
    if is_new:
        scaffold.require_no_project(folder)
    if cases:
        wanted = for_prompts.Wanted([*(prompts or ()), *more], cases, model, label, inputs or (), schema)
        steps = _make_project(folder, for_prompts.project_for_prompts(folder, wanted), links.EXPERIMENT, [])
    elif system:
        project, name = for_system.project_for_system(folder, system, tools, model), for_system.EXPERIMENT
        steps = _make_project(folder, project, name, [f"harness generate {name} --count 30 --writer MODEL"])
    elif promptfoo:
        project = project_for_promptfoo(folder, promptfoo, model)
        steps = _make_project(folder, project, links.EXPERIMENT, ["harness check"])
    elif agent or url:
        files = for_app.files_for_app(
            agent, url, body, folder, lambda note: Terminal().notes([Notice("starter", note)])
        )
        steps = _make_project(
            folder, links.NewProject(files, []), for_app.APP, ["(fill in scenarios/first.yaml)", "harness check"]
        )
    elif is_new:
        demo = links.NewProject(scaffold.demo_files(), [])
        steps = _make_project(folder, demo, scaffold.first_experiment()[0], ["harness check"], is_recorded=True)
    if ci:
        steps = [*steps, *_add_workflow(folder, has_steps=is_new)]
    terminal = Terminal()
    terminal.line("\nNext:")
    for step in steps if folder == Path() else [f"cd {command_line(str(folder))}", *steps]:
        terminal.line(f"  {step}")


def _make_project(
    folder: Path, project: "NewProject", name: str, first_steps: list[str], *, is_recorded: bool = False
) -> list[str]:
    """Returns the next steps. `name` is that of its experiment."""
    from harness.report.terminal import Terminal
    from harness.starter import scaffold
    from harness.types import Notice

    terminal, kept = Terminal(), scaffold.scaffold(folder, project.files)
    terminal.line(f"Made a project in {folder}." if folder != Path() else "Made a project here.")
    terminal.notes(project.notes)
    terminal.notes(Notice("file_kept", f"{file} was already there, and is unchanged.") for file in kept)
    flag = "" if is_recorded else " --record"
    run = f"harness run {name}{flag or ' --open'}"
    return [*first_steps, run, f"harness baseline {name}{flag}", f"harness gate {name}{flag}   # after each change"]


def _add_workflow(folder: Path, *, has_steps: bool) -> list[str]:
    """Returns the next steps. A new project already has that of making a baseline."""
    from harness.common.files import shown
    from harness.config.project import ProjectFolder
    from harness.report.terminal import Terminal
    from harness.starter import scaffold
    from harness.starter.workflow import workflow_for

    workflow = workflow_for(ProjectFolder.find(folder))
    scaffold.write_new(folder, scaffold.folding_of_cassettes(folder))
    is_kept = scaffold.write_new(workflow.path.parent, {workflow.path.name: workflow.text})
    path = shown(workflow.path)
    Terminal().line(f"{path} was already there, and is unchanged." if is_kept else f"Wrote {path}.")
    lacking = [] if has_steps else workflow.lacks_baselines
    steps = [command_line("harness", "baseline", name, "--record") for name in lacking]
    steps.append(f"(on GitHub, add your model's key as the secret {' or '.join(workflow.secrets)})")
    if workflow.lacks_source:
        steps.append("(on GitHub, set the variable HARNESS_SOURCE to where pip finds prompt-harness, such as git+URL)")
    return [*steps, "(commit the workflow, with baselines/ and cassettes/)"]


def draft(
    run: o.Run,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write it. [default: under scenarios/]")] = None,
    variant: Variant = None,
    scenario: Scenario = None,
    trial: Trial = None,
    failed: Failed = False,
) -> None:
    """Turn a logged or recorded episode into a scenario file, for you to finish."""
    from harness.common.files import file_name, shown, write_text
    from harness.config.project import find_settings
    from harness.report.terminal import Terminal
    from harness.runs import folder
    from harness.starter.drafts import scenario_from

    results, root = folder.load(run_path(run)), Path()
    rows = chosen_rows(results.rows, variant=variant, scenario=scenario, trial=trial, success=0 if failed else None)
    with suppress(HarnessError):  # logs need no project
        root = find_settings(root).parent
    path = (
        out or root / "scenarios" / "drafts" / f"{file_name(re.sub(r'[/@ ]', '_', rows[0].scenario).lstrip('_'))}.yaml"
    )
    if path.exists():
        raise HarnessError(f"{shown(path)} is already there. Name another file with --out.")
    trace = results.trace_of(rows[0])
    write_text(path, scenario_from(trace))
    others = f" It is the first of {len(rows):,} that match." if len(rows) > 1 else ""
    Terminal().line(f"Wrote {shown(path)} from {trace.episode}.{others}\nTo see what is left to decide:  harness check")


def check(
    experiment: Annotated[str | None, Argument(metavar="[EXPERIMENT]", help="Only this one.")] = None,
    python_tools: Annotated[bool, Option("--python-tools", help="Send made-up calls to Python tools too.")] = False,
) -> None:
    """Load everything and run scripted agents through it. This costs no model call."""
    from harness.check.scripts import load_for_check, run_scripts
    from harness.common.concurrency import wait_for
    from harness.config.project import ProjectFolder
    from harness.gate.rules import validate_gate
    from harness.report.terminal import Terminal
    from harness.runs.collector import metadata_of

    (experiments, errors), failed = load_for_check(ProjectFolder.find(Path()), experiment), False
    for each in experiments:
        with errors.collecting():
            validate_gate(each)
            metadata_of(each)
        with errors.collecting():
            result = wait_for(run_scripts(each, python_tools=python_tools))
            Terminal().check_result(each, result)
            for problem, variants in result.problems.items():
                which = f" (With {and_more(variants[0], len(set(variants)) - 1)}.)" if variants else ""
                Terminal(stderr=True).line(problem + which, "red")
            failed = failed or bool(result.problems)
    errors.raise_any()
    raise Exit(2 if failed else 0)


def tip(
    run: o.Run,
    pool: Annotated[Path, Option(metavar="FILE", help="The YAML file to add it to.")],
    variant: Variant = None,
    scenario: Scenario = None,
    trial: Trial = None,
    model: o.Model = None,
    base_url: o.BaseUrl = None,
) -> None:
    """Save one episode of a run as a tip. This costs one model call."""
    from harness.common.concurrency import wait_for
    from harness.config.project import ProjectFolder
    from harness.extras.save_tip import save_tip
    from harness.report.terminal import Terminal
    from harness.runs import folder

    results = folder.load(run_path(run))
    rows = chosen_rows(results.rows, model=model, variant=variant, scenario=scenario, trial=trial)
    if len(rows) > 1:
        raise HarnessError(f"{len(rows):,} episodes match. Choose one with --variant, --scenario and --trial.")
    saved = wait_for(save_tip(ProjectFolder.find(Path()), results.trace_of(rows[0]), pool, base_url))
    Terminal().line(f"{saved.text}\n\nAdded to {pool}. An experiment uses it with:  tips: {{pool: {pool}}}")


def prune(delete: Annotated[bool, Option("--delete", help="Delete them.")] = False) -> None:
    """List the cassettes with recordings that no current agent and no baseline uses.

    With --delete, what is in use is copied into one new file for each experiment, and the old files are removed.
    """
    from harness.common.concurrency import wait_for
    from harness.common.files import shown
    from harness.common.phrases import counted
    from harness.config.experiment import load_experiment
    from harness.config.project import CASSETTES, ProjectFolder
    from harness.gate import upkeep
    from harness.report.terminal import Terminal

    project = ProjectFolder.find(Path())
    experiments = [load_experiment(project, name) for name in project.settings.experiments]
    with redirect_stdout(sys.stderr):
        prunings = [wait_for(upkeep.pruning_of(each)) for each in experiments]
    unused = {path: count for pruning in prunings for path, count in pruning.unused().items()}
    strays = upkeep.strays(project.root, experiments)
    for path in (*unused, *strays):
        Terminal().line(shown(path))
    if delete:
        for pruning in prunings:
            pruning.rewrite()
        upkeep.delete(strays, project.root / CASSETTES)
    found = counted(sum(unused.values()), "unused recording")
    found += f", and {counted(len(strays), 'file')} of no experiment" if strays else ""
    advice = " They include any made with --model or a higher --repeat. To delete them:  harness prune --delete"
    Terminal(stderr=True).line(f"Deleted {found}." if delete else f"{found}.{advice if unused or strays else ''}")


def migrate() -> None:
    """Convert the cassettes of earlier releases into one file for each experiment. No reply changes."""
    from harness.common.files import shown
    from harness.common.phrases import counted
    from harness.config.experiment import load_experiment
    from harness.config.project import ProjectFolder
    from harness.gate import upkeep
    from harness.report.terminal import Terminal

    project, terminal = ProjectFolder.find(Path()), Terminal()
    for name in project.settings.experiments:
        converted, left = upkeep.migrate(load_experiment(project, name))
        terminal.line(f"{name}: converted {counted(converted, 'cassette')}.")
        for path in left:
            terminal.line(f"  {shown(path)} is of no episode in harness.yaml, and was left as it is.")


def list_(as_json: o.Json = False) -> None:
    """Show the experiments, with their variants, scenarios and past runs."""
    from harness.common.files import file_name
    from harness.common.json_data import pretty_json
    from harness.common.phrases import listed
    from harness.config.experiment import load_experiment
    from harness.config.project import ProjectFolder
    from harness.report.terminal import Terminal
    from harness.runs import folder, history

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
    from harness.common.concurrency import wait_for
    from harness.common.json_data import pretty_json
    from harness.config.experiment import Selection, load_experiment
    from harness.config.project import ProjectFolder
    from harness.improve.rendering import first_request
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


def mcp(
    url: Annotated[
        str | None, Argument(metavar="[URL]", help="The value of {{ mcp_url }}. It is found by itself.")
    ] = None,
) -> None:
    """Serve the mocked tools over stdio. Your app starts this in the place of its MCP server."""
    from harness.agents.command.mocks.mcp import relay_stdio

    relay_stdio(url)
