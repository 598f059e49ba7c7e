"""Runs `ablate` and `generate`: the first finds the lines that no scenario tests, and the second writes scenarios."""

import shutil
from pathlib import Path

import msgspec

from harness.api.commands import config_for, load_one_agent, out_folder, steps_to_gate
from harness.api.options import Options
from harness.common.concurrency import wait_for
from harness.common.errors import ConfigError, HarnessError
from harness.common.files import read_text, require_writable, shown, write_like, write_text
from harness.common.json_data import pretty_json
from harness.common.phrases import listed
from harness.common.platforms import command_line
from harness.common.redaction import redacted
from harness.config.experiment import Experiment
from harness.config.project import CASSETTES, ProjectFolder
from harness.improve.ablation import Ablation, AblationSearch
from harness.improve.generation import Generation
from harness.improve.writer import with_writer
from harness.report import coverage
from harness.report.coverage import CoverageSummary
from harness.runner import ProgressReporter
from harness.runs import folder
from harness.runs.ownership import refuse_to_replace
from harness.types import Notice

_SUMMARY, _SHORTER = "coverage.json", "shorter"


def _folder_of_ablation(project: ProjectFolder, name: str) -> Path:
    return out_folder(project.root, f"{name}-ablate", Options())


def ablation(project: ProjectFolder, name: str, options: Options, progress: ProgressReporter) -> AblationSearch:
    experiment, out = load_one_agent(project, name, options), _folder_of_ablation(project, name)
    refuse_to_replace([out / folder.REPORT, out / _SUMMARY])
    config = config_for(experiment, options, progress, options.command("ablate", name, "--record"))
    return wait_for(AblationSearch.of(experiment, out / CASSETTES, config))


def ablate(
    project: ProjectFolder, name: str, options: Options, progress: ProgressReporter
) -> tuple[CoverageSummary, list[Notice], Path]:
    """Returns what it found, what to do with that, and the path of its report."""
    search, out = ablation(project, name, options, progress), _folder_of_ablation(project, name)
    require_writable(out)
    found = wait_for(search.run())
    summary, steps = coverage.summary_of(found), _write_shorter(found, search.experiment, out / _SHORTER, options)
    write_text(out / _SUMMARY, pretty_json(summary))
    write_text(out / folder.REPORT, _page(name, found, summary, steps))
    return summary, steps, out / folder.REPORT


def _write_shorter(found: Ablation, experiment: Experiment, target: Path, options: Options) -> list[Notice]:
    steps, name = [], experiment.name
    if target.with_name(_SUMMARY).exists():  # so these are an earlier search's
        shutil.rmtree(target, ignore_errors=True)
    for file in coverage.shorter_files(found, is_app=experiment.runs_own_agent):
        safe = redacted(file.text)
        write_like(target / file.name, safe, experiment.root / file.replaces if file.replaces else None)
        replaced = shown(experiment.root / file.replaces) if file.replaces else "the agent's system prompt"
        blanked = " A secret in it was blanked out." if safe != file.text else ""
        steps.append(Notice("file", f"{shown(target / file.name)} is {replaced} without its untested parts.{blanked}"))
    if not steps:
        return []
    writing = command_line("harness", "generate", name, "--untested", "--count", "10", "--writer", "MODEL")
    return [
        *steps,
        *steps_to_gate(
            experiment, options, "Only a gate can say that the shorter prompt is safe. Put it in place, and run:"
        ),
        Notice("generate", "Or keep those parts, and write scenarios that test them:", writing),
    ]


def _page(name: str, found: Ablation, summary: CoverageSummary, steps: list[Notice]) -> str:
    from harness.report.html.page import script_of, templates

    script, script_hash = script_of("small_pages")
    return (
        templates()
        .get_template("coverage.html.j2")
        .render(
            name=name,
            found=found,
            claim=coverage.claim_of(summary),
            cautions=coverage.cautions_of(summary),
            cost=coverage.cost_of(summary),
            steps=steps,
            script=script,
            script_hash=script_hash,
        )
    )


def _needed_parts(project: ProjectFolder, name: str) -> set[str]:
    try:
        text = read_text(_folder_of_ablation(project, name) / _SUMMARY)
        return {part.text for part in msgspec.json.decode(text, type=CoverageSummary).parts if part.needed}
    except (ConfigError, msgspec.DecodeError):
        command = command_line("harness", "ablate", name, "--record")
        raise HarnessError(f"--untested needs to know which lines those are. First run:  {command}") from None


def generation(
    project: ProjectFolder,
    name: str,
    writer: str,
    options: Options,
    progress: ProgressReporter,
    *,
    untested: bool,
    python_tools: bool,
) -> Generation:
    tested = _needed_parts(project, name) if untested else set()
    experiment = with_writer(project, load_one_agent(project, name, options), writer)
    if not python_tools and (own := {tool for each in experiment.scenarios for tool in each.functions}):
        raise HarnessError(
            f"These tools are your own Python: {listed(own)}. Checking a new scenario would call them with "
            "arguments that the writer chose, before you have read it. If that is safe, add --python-tools."
        )
    recordings = out_folder(project.root, f"{name}-generate", Options()) / CASSETTES
    return wait_for(Generation.of(experiment, recordings, config_for(experiment, options, progress, ""), tested))
