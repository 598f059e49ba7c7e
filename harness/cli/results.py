"""Defines the commands that read results and logs, and call no model."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from harness.cli import options as o
from harness.cli.run import announce
from harness.common.errors import HarnessError, Where, suggest
from harness.common.redaction import redacted

if TYPE_CHECKING:
    from harness.scorers.row import Row


Variant = Annotated[str | None, Option(metavar="ID", help="Only episodes of this variant.")]
Scenario = Annotated[str | None, Option(metavar="GLOB", help="Only episodes of these scenarios.")]
Failed = Annotated[bool, Option("--failed", help="Only episodes that did not succeed.")]
Trial = Annotated[int | None, Option(metavar="N", help="Only this trial.")]


def run_path(name: str) -> Path:
    """Returns the path as given, or else the run folder of the experiment with that name. NAME~1 is the run before."""
    if not Path(name).exists():
        if suffixed := re.fullmatch(r"(.+)~(\d+)", name):
            from harness.runs.history import run_before

            return run_before(run_path(suffixed[1]), int(suffixed[2]))
        for folder in (Path.cwd(), *Path.cwd().parents):
            if (found := folder / "reports" / name).is_dir():
                return found
    return Path(name)


def latest_run() -> Path:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if found := list(folder.glob("reports/*/traces.jsonl")):
            return max(found, key=lambda path: path.stat().st_mtime_ns).parent
    raise HarnessError("There is no run under reports/. Name a run folder, or make one:  harness run")


def chosen_rows(rows: "list[Row]", **wanted: Any) -> "list[Row]":
    from fnmatch import fnmatchcase

    for column, value in wanted.items():
        if value is not None:
            known = dict.fromkeys(str(row.cell(column)) for row in rows)
            names = {str(value)} & known.keys() or {name for name in known if fnmatchcase(name, str(value))}
            if not names:
                raise HarnessError(f'No episode here has the {column} "{value}". {suggest(value, known)}')
            rows = [row for row in rows if str(row.cell(column)) in names]
    return rows


def show(
    run: o.Run,
    variant: Variant = None,
    scenario: Scenario = None,
    trial: Trial = None,
    model: Annotated[str | None, Option(metavar="NAME", help="Only episodes of this model.")] = None,
    stop: Annotated[str | None, Option(metavar="LABEL", help="Only on_time, early, late, never or error.")] = None,
    failed: Failed = False,
    every: Annotated[bool, Option("--all", help="Print every episode that matches, not the first.")] = False,
    requests: Annotated[bool, Option("--requests", help="Print each request too.")] = False,
) -> None:
    """Print an episode of a run, turn by turn."""
    from harness.report.episode_text import episode_lines
    from harness.report.terminal import Terminal
    from harness.runs import folder

    results, terminal = folder.load(run_path(run)), Terminal()
    rows = chosen_rows(
        results.rows,
        model=model,
        variant=variant,
        scenario=scenario,
        trial=trial,
        stop=stop,
        success=0 if failed else None,
    )
    wanted = {id(row) for row in (rows if every else rows[:1])}
    for row, trace in zip(results.rows, results.traces(), strict=True):
        if id(row) in wanted:
            for line in episode_lines(trace, requests=requests):
                terminal.line(*line)
            terminal.line()
    if len(rows) > len(wanted):
        terminal.line(
            f"{len(rows) - 1:,} more match. Narrow them with --variant, --scenario, --trial, --stop or --failed, "
            "or add --all.",
            "dim",
        )


def report(
    run: o.Run,
    other: Annotated[str | None, Argument(metavar="[OTHER]", help="A later run, to set against the first.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Where to write the page.")] = None,
    open_report: o.Open = False,
) -> None:
    """Rebuild the HTML report of a run or a gate, or set two runs side by side."""
    from harness.api import commands

    announce(commands.report(run_path(run), run_path(other) if other else None, out), open_report=open_report)


def compare(
    source: Annotated[str, Argument(metavar="RUN_OR_TABLE", help="A run folder, or a CSV or JSONL file of outcomes.")],
    other: Annotated[str | None, Argument(metavar="[OTHER]", help="A second one, which holds the candidate.")] = None,
    baseline: Annotated[str | None, Option(metavar="ID", help="A variant, a model, or MODEL:VARIANT.")] = None,
    candidate: Annotated[str | None, Option(metavar="ID", help="What to set against it.")] = None,
    metric: Annotated[str, Option(metavar="NAME", help="What the verdict is about.")] = "success",
    better: Annotated[Literal["higher", "lower"] | None, Option(help="Which way the metric is better.")] = None,
    tolerance: Annotated[
        float | None, Option(metavar="X", help="The loss that counts as a regression. [default: 0.1]")
    ] = None,
    previous: Annotated[bool, Option("--previous", help="Set the run against the run before, which is RUN~1.")] = False,
    as_json: o.Json = False,
) -> None:
    """Test the difference between two variants, two models or two runs."""
    from harness.common.json_data import pretty_json
    from harness.report.terminal import Terminal
    from harness.runs import outcomes

    if previous:
        source, other = f"{source}~1", other or source
    first = outcomes.read_outcomes(run_path(source), metric)
    second = outcomes.read_outcomes(run_path(other), metric) if other else first
    compared = outcomes.compare(first, second, baseline, candidate, metric, better, tolerance)
    if as_json:
        print(pretty_json(compared.as_json()), end="")
    else:
        Terminal().comparison(compared.comparison, compared.tolerance)
    Terminal(stderr=as_json).notes(compared.notes)


def parse(
    file: Annotated[Path, Argument(metavar="FILE.jsonl", help='Lines of {"reply": ..., "finish_reason": ...}.')],
    prompt: Annotated[str, Option(metavar="NAME", help="A folder under prompt_variants.")],
    scenario: Annotated[str, Option(metavar="ID", help="The scenario whose tools the replies may call.")],
    variant: Annotated[str, Option(metavar="ID", help="The variant whose parser reads them.")] = "default",
    as_json: o.Json = False,
) -> None:
    """Read logged replies as a variant's loop would, and count their parse errors by kind."""
    import json

    from harness.common.wording import FAULTS
    from harness.config.project import ProjectFolder
    from harness.importers.audit import audit
    from harness.prompting.roles import PreparedEpisode
    from harness.report.figures import percent
    from harness.report.table import Table, Words
    from harness.report.terminal import Terminal

    project = ProjectFolder.find(Path())
    source = project.prompt(prompt, Where("--prompt"))
    prepared = PreparedEpisode(
        source.variant(source.levels_of(variant)), project.scenarios([scenario], Where("--scenario"))[0]
    )
    counts, kinds, firsts = Counter[str](), Counter[str](), dict[str, int]()
    for number, read in enumerate(audit(file, prepared), 1):
        counts.update([read["status"], "replies"])
        if read["invalid_calls"]:
            counts["with an invalid call"] += 1
        kinds.update(read["faults"])
        firsts = dict.fromkeys(read["faults"], number) | firsts
        if as_json:
            print(json.dumps(redacted(read)))
    terminal, names = Terminal(stderr=as_json), ("clean", "repaired", "unreadable", "with an invalid call")
    rows = [[name, f"{counts[name]:,}", percent(counts[name] / counts["replies"])] for name in names]
    terminal.table(Table(f"{counts['replies']:,} replies", ["status", "replies", "share"], rows))
    rows = [[kind, f"{count:,}", f"{firsts[kind]:,}", Words(FAULTS[kind])] for kind, count in kinds.most_common()]
    terminal.table(Table("Parse errors by kind", ["kind", "replies", "first in reply", "meaning"], rows))


def import_(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Logs, traces or results, as their tools saved them.")
    ],
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to write the run folder.")],
    mapping: Annotated[
        str,
        Option(
            "--map",
            metavar="NAME=FIELD,...",
            help="Where a record keeps its messages, scenario, trial, success, variant, model and tools.",
        ),
    ] = "",
    no_report: o.NoReport = False,
    as_json: o.Json = False,
    details: o.Details = False,
) -> None:
    """Turn your own logs into a run folder with a report."""
    from harness.api import commands
    from harness.report.terminal import Terminal

    results = commands.import_logs(files, mapping, out, report=not no_report)
    if as_json:
        print(results.summary, end="")
    else:
        Terminal().run(results.analysis, details=details)
    announce(out, quiet=as_json)
    if not as_json:
        Terminal().next_after_run(results.analysis, str(out))


def view(
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")] = 7420,
    no_open: Annotated[bool, Option("--no-open", help="Do not open a browser.")] = False,
) -> None:
    """Browse the project's runs, follow one as it records, and label in a browser.

    It serves this machine alone, until you press Ctrl-C.
    """
    import threading
    import webbrowser

    from harness.common.concurrency import wait_for
    from harness.config.project import find_settings
    from harness.view.server import serve

    def announce_address(address: str) -> None:
        print(f"The runs are at {address}/\nPress Ctrl-C to stop.", flush=True)
        if not no_open:  # a browser that runs in the terminal would hold up the server
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    has_reports_alone = Path("reports").is_dir() and not Path("harness.yaml").exists()  # such as of imported logs
    root = Path.cwd() if has_reports_alone else find_settings(Path()).parent
    with suppress(KeyboardInterrupt):
        wait_for(serve(root, port, announce_address))


def label(
    run: o.Run,
    count: Annotated[int, Option(metavar="N", min=1, help="Episodes to label from each variant.")] = 30,
    by_model: Annotated[bool, Option("--by-model", help="A model gives the answers, and reports say so.")] = False,
) -> None:
    """Answer the judge's questions yourself, blind, on episodes drawn at random.

    Answers go to labels/EXPERIMENT.jsonl as you give them. Stop with q, and run this again to go on.
    """
    from harness.api import commands
    from harness.common.files import shown
    from harness.config.project import find_settings
    from harness.report import tables
    from harness.report.terminal import Terminal
    from harness.runs import folder, labels
    from harness.runs.judging import judge_notes

    path, terminal = run_path(run), Terminal()
    results = folder.load(path)
    if not results.about.judged:
        raise HarnessError(f"{shown(path)} has no judged check, so there is nothing to label.")
    root = find_settings(Path()).parent
    file = labels.labels_file(root, results.about.experiment)
    answers, questions = labels.read_labels(file), labels.blind_questions(results, count)
    for number, (question, talk, _) in enumerate(questions, 1):
        if question.id not in answers:
            terminal.talk(f"Question {number} of {len(questions)}", talk, question.grade.rubric)
            if (passed := _yes_or_no()) is None:
                break
            answers = labels.add_label(file, question, passed, by_model=by_model)
            if answers[question.id].passed != passed:
                terminal.line("Someone else has just answered this otherwise, and their answer stands.", "yellow")
    analysis = commands.apply_labels(root, path).analysis
    done = sum(each.question.id in answers for each in questions)
    terminal.line(f"\n{done} of {len(questions)} questions are answered, in {shown(file)}. Commit that file.")
    if len({each.question.id for each in questions}) < len(questions):
        terminal.line("Episodes with the very same transcript share one answer.")
    if done == len(questions):  # sooner, the judge's words could sway the answers that are left
        terminal.table(tables.agreement(analysis))
        terminal.notes(judge_notes(analysis.about, analysis.comparisons))


def _yes_or_no() -> bool | None:
    meanings = {
        **dict.fromkeys(("y", "yes", "pass"), True),
        **dict.fromkeys(("n", "no", "fail"), False),
        "q": None,
        "quit": None,
    }
    with suppress(EOFError, KeyboardInterrupt):
        while (answer := input("Does the agent meet it? [y]es, [n]o, [q]uit: ").strip().lower()) not in meanings:
            pass
        return meanings[answer]
    return None
