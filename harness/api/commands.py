"""Does the work of each command, from a project to a folder with its report. The CLI and the API call these."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from harness.api.options import Options
from harness.cassettes.folder_store import FolderStore
from harness.common.concurrency import wait_for
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.files import file_name, locked, read_text, write_text
from harness.common.json_data import pretty_json
from harness.common.redaction import redacted
from harness.config.agent_files import learn_secrets_of, named_files, tracked_among
from harness.config.experiment import Experiment, load_experiment
from harness.config.project import ProjectFolder, find_settings
from harness.gate import baseline_file
from harness.gate.rules import validate_gate
from harness.gate.run import GateRun
from harness.gate.setup import Setup, set_up
from harness.gate.storing import Stored, Storing
from harness.improve.snapshot import edits_between, snapshot_of
from harness.models.budget import Ledger, ledger_for
from harness.report.gate import GateSummary, summary_of_error, summary_of_gate
from harness.runner import ProgressReporter, RunConfig
from harness.runs import folder
from harness.runs.estimate import Estimate, estimate_for
from harness.runs.execute import RunResult, execute, stores_for
from harness.runs.folder import Results
from harness.runs.history import earlier_runs, keep_last, repeats_last
from harness.runs.labels import with_labels
from harness.runs.ownership import is_ours, refuse_to_replace
from harness.runs.samplers import UntilDecided, every_episode
from harness.runs.since_last import since
from harness.types import Notice


def page_of(results: Results, **parts: Any) -> Iterator[str]:
    """Yields the report in pieces. `parts` are the other fields of a `Subject`."""
    from harness.report.html.page import Subject, render

    return render(Subject(results, **parts))


def out_folder(root: Path, name: str, options: Options) -> Path:
    return Path(options.out or root / "reports" / file_name(name))


def _page_if(is_wanted: bool) -> list[str]:
    return [folder.REPORT] if is_wanted else []


def load_for(project: ProjectFolder, name: str, options: Options) -> Experiment:
    experiment = load_experiment(project, name, options.selection)
    if options.record and (project.root / ".env").is_file():
        from io import StringIO

        from dotenv import load_dotenv

        load_dotenv(stream=StringIO(read_text(project.root / ".env")))
    learn_secrets_of(experiment)
    return experiment


def load_one_agent(project: ProjectFolder, name: str, options: Options) -> Experiment:
    """Returns the experiment with one variant, by default its baseline, on its first model."""
    if len(options.variants) > 1:
        raise HarnessError("This works on one prompt. Give one --variant.")
    experiment = load_for(project, name, options)
    pairs = [pair for pair in experiment.pairs if pair[0] is experiment.variants[0]]
    return replace(experiment, pairs=pairs, models=dict([next(iter(experiment.models.items()))]))


def steps_to_gate(experiment: Experiment, options: Options, why: str) -> list[Notice]:
    """Returns the commands by which to gate an edit of the prompt that is not yet in place."""
    whole, name = replace(options, scenarios=(), variants=()), experiment.name
    steps, against = [], []
    if not baseline_file.path_of(experiment).exists():
        if tracked_among(experiment.root, files := named_files(experiment)) == files:
            against = ["--against", "HEAD"]
        else:
            storing = whole.command("baseline", name, "--record")
            steps.append(Notice("baseline", "Before you edit, store today's results:", storing))
    return [*steps, Notice("gate", why, whole.command("gate", name, *against, "--record"))]


def estimate(project: ProjectFolder, name: str, options: Options) -> Estimate:
    experiment = load_for(project, name, options)
    stores = stores_for(FolderStore(experiment), fresh=options.fresh)
    return wait_for(estimate_for(experiment, *stores))


def config_for(experiment: Experiment, options: Options, progress: ProgressReporter, command: str) -> RunConfig:
    ledger = ledger_for(experiment, options.caps, options.base_url) if options.record else None
    return RunConfig(options.live, ledger, options.jobs, options.cluster, options.workers, progress, command)


def run(project: ProjectFolder, name: str, options: Options, progress: ProgressReporter) -> tuple[RunResult, Path]:
    out = out_folder(project.root, name, options)
    experiment = load_for(project, name, options)
    folder.validate_writable(out, [folder.AGENT, *_page_if(options.report)])
    # A replay goes a pair at a time, so that it asks for no episode past the one that decided.
    pairs_at_once = max(1, options.jobs // 2) if options.record else 1
    sampler = UntilDecided(experiment, pairs_at_once) if options.until_decided else every_episode(experiment)
    config = config_for(experiment, options, progress, options.recording_command("run", name))
    agent = snapshot_of(experiment)
    with ExitStack() as saving:
        finished = wait_for(execute(FolderStore(experiment), sampler, config, out, saving))
        return _saved(finished, agent, out, options), out


def _saved(finished: RunResult, agent: str, out: Path, options: Options) -> RunResult:
    results, files = finished.results, finished.files | {folder.AGENT: agent}
    if not (is_repeat := repeats_last(out, results)):
        keep_last(out)
    earlier = next(iter(earlier_runs(out)), None)
    changes = since(earlier, results) if earlier and (options.report or not is_repeat) else None
    if options.report:
        files[folder.REPORT] = "".join(page_of(results, since=changes, diff=edits_between(earlier, agent)))
    folder.save(results, out, files)
    return replace(finished, since_last=changes, repeats_last=is_repeat)


def estimate_of_baseline(project: ProjectFolder, name: str, options: Options) -> Estimate:
    return wait_for(Storing(load_for(project, name, options), fresh=options.fresh).estimate())


def baseline(project: ProjectFolder, name: str, options: Options, progress: ProgressReporter) -> Stored:
    experiment = load_for(project, name, options)
    validate_gate(experiment)
    config = config_for(experiment, options, progress, options.recording_command("baseline", name))
    return wait_for(Storing(experiment, fresh=options.fresh).run(config))


def _set_up(settings: Path, name: str, against: str | None, options: Options) -> AbstractContextManager[Setup]:
    load = partial(load_for, name=name, options=options)
    return set_up(settings, load, against, options.base, accepts_test_changes=options.accept_test_changes)


def estimate_of_gate(start: Path, name: str, against: str | None, options: Options) -> Estimate:
    with _set_up(find_settings(start), name, against, options) as setup:
        return wait_for(
            GateRun(
                setup, until_decided=options.until_decided, accepts_test_changes=options.accept_test_changes
            ).estimate(fresh=options.fresh)
        )


def gate(
    start: Path, name: str, against: str | None, options: Options, progress: ProgressReporter
) -> tuple[GateSummary, Path]:
    settings = find_settings(start)
    out = out_folder(settings.parent, f"{name}-gate", options)
    if against and Path(against, folder.SUMMARY).exists() and Path(against).resolve() == out.resolve():
        raise HarnessError("--out would overwrite the run that --against names. Choose another folder.")
    folder.drop_verdict(out)
    folder.validate_writable(out, [folder.GATE, folder.JUNIT, folder.MARKDOWN, *_page_if(options.report)])
    folder.validate_writable(out / folder.BASELINE)
    try:
        return _gate(settings, name, against, options, progress, out), out
    except CouldNotRun as error:  # such as a baseline that is none, which CI must still be able to publish
        summary = redacted(summary_of_error(name, against or "", error))
        folder.save_verdict_alone(out, _verdict_files(summary))
        return summary, out


def _verdict_files(summary: GateSummary) -> dict[str, str]:
    from harness.report.ci_files import junit, markdown

    return {folder.GATE: pretty_json(summary), folder.JUNIT: junit(summary), folder.MARKDOWN: markdown(summary)}


def _gate(
    settings: Path, name: str, against: str | None, options: Options, progress: ProgressReporter, out: Path
) -> GateSummary:
    naming = ["--against", against] if against else []
    with _set_up(settings, name, against, options) as setup:
        experiment = setup.head
        config = config_for(experiment, options, progress, options.recording_command("gate", name, *naming))
        ledger = config.ledger or Ledger({})  # with no cap, it only counts what is paid
        run = GateRun(setup, until_decided=options.until_decided, accepts_test_changes=options.accept_test_changes)
        result = wait_for(run.run(replace(config, ledger=ledger)))

    def command(word: str, *flags: str) -> str:
        if word == "baseline":
            return replace(options, repeat=None).command(word, name, *flags)
        return options.command(word, name, *naming, *flags)

    summary = redacted(summary_of_gate(result, experiment.settings.gate, ledger.spent, command))
    results = result.after.results
    files = _verdict_files(summary)
    if not options.out:  # where `try` looks, and which CI does not publish
        files[folder.AGENT] = snapshot_of(experiment)
    before = result.before if result.before and result.before.rows else None
    if options.report and results.rows:
        files[folder.REPORT] = "".join(page_of(results, before=before, gate=summary))
    if before:
        folder.save(before, out / folder.BASELINE, {})
    else:
        folder.remove(out / folder.BASELINE)
    folder.save(results, out, result.after.files | files)
    return summary


def report(run: Path, other: Path | None, out: Path | None) -> Path:
    from harness.report.html.page import render, subject_in

    text = "".join(page_of(folder.load(other), before=folder.load(run)) if other else render(subject_in(run)))
    path = out or (other / "comparison.html" if other else run / folder.REPORT)
    path = path / folder.REPORT if path.is_dir() else path
    refuse_to_replace([path])
    write_text(path, text)
    return path


def apply_labels(root: Path, run: Path) -> Results:
    """Brings the summary and the report of a stored run up to date. It may have been run again since it was read."""
    with locked(run, wait=True):
        results = with_labels(folder.load(run), root)
        write_text(run / folder.SUMMARY, results.summary)
        if is_ours(run / folder.REPORT):
            report(run, None, None)
    return results


def import_logs(files: Sequence[Path], mapping: str, out: Path, *, report: bool) -> Results:
    from harness.importers import field_map, runs

    folder.validate_writable(out, _page_if(report))
    results = runs.import_logs(files, field_map.FieldMap(mapping))
    folder.save(results, out, {folder.REPORT: page_of(results)} if report else {})
    return results
