"""Runs `optimize`, and writes its run folder and the prompt that it confirmed."""

from pathlib import Path

from harness.api.commands import config_for, load_one_agent, out_folder, page_of, steps_to_gate
from harness.api.options import Options
from harness.common.errors import CouldNotRun
from harness.common.files import locked, shown, write_like, write_text
from harness.common.json_data import pretty_json
from harness.common.redaction import MARK, redacted
from harness.config.experiment import Experiment
from harness.config.project import ProjectFolder
from harness.gate.rules import validate_gate
from harness.improve.optimize.editor import TOOLS, NewFile
from harness.improve.optimize.run import Optimization
from harness.improve.writer import with_writer
from harness.report.optimized import OptimizeSummary, summary_of
from harness.runner import ProgressReporter
from harness.runs import folder
from harness.types import Notice


class OptimizeCommand:
    def __init__(
        self,
        project: ProjectFolder,
        name: str,
        options: Options,
        progress: ProgressReporter,
        *,
        writer: str,
        budget: int | None,
        tools: bool,
    ) -> None:
        experiment = with_writer(project, load_one_agent(project, name, options), writer)
        validate_gate(experiment)
        flags = ["--writer", writer, *(["--budget", str(budget)] if budget else []), *(["--tools"] if tools else [])]
        flags += ["-j", str(options.jobs)] if options.jobs != Options().jobs else []
        config = config_for(experiment, options, progress, options.command("optimize", name, "--record", *flags))
        self.out, self._options = out_folder(project.root, f"{name}-optimize", Options()), options
        self.job = Optimization(experiment, self.out, config, budget, tools=tools)

    def run(self) -> OptimizeSummary:
        out, root = self.out, self.job.experiment.root
        folder.validate_writable(out, [folder.OPTIMIZE, folder.REPORT])
        with locked(out, wait=False, name="optimize") as is_alone:
            if not is_alone:
                raise CouldNotRun("Another harness optimize is running on this experiment. Wait until it has ended.")
            found = self.job.run()
        paths, steps = [], []
        if found.winner and found.winner.verdict.is_confirmed:
            for file in found.winner.files:
                paths.append(out / f"prompt-{found.winner.id[:8]}" / file.name)  # which a later search leaves alone
                write_like(paths[-1], redacted(file.text), root / file.replaces if file.replaces else None)
                steps.append(_step_for(file, paths[-1], self.job.experiment))
            *first, last = steps_to_gate(self.job.experiment, self._options, "Then test it on every scenario:")
            steps = [*first, *steps, last]
        summary = redacted(summary_of(found, [Path(shown(path)).as_posix() for path in paths], steps))
        if found.verdict:
            page = page_of(found.verdict.results, optimized=summary)
            folder.save(found.verdict.results, out, {folder.OPTIMIZE: pretty_json(summary), folder.REPORT: page})
        elif not folder.is_run(out):  # an earlier confirmation keeps its report and its summary
            write_text(out / folder.OPTIMIZE, pretty_json(summary))
        return summary


def _step_for(file: NewFile, path: Path, experiment: Experiment) -> Notice:
    if file.replaces:
        text = f"To apply it, read {shown(path)}, and copy it over {shown(experiment.root / file.replaces)}."
    elif file.name != TOOLS:
        text = f"To apply it, read {shown(path)}, and put its words in the place of the old ones in your code."
        if "{{ value_" in file.text:
            text += " Each {{ value_N }} stands for something that your code fills in."
        text += (
            " A value that all scenarios had in common, such as a name, stands there as text: put its variable back."
        )
    elif experiment.variants[0].agent.writes_requests:
        text = f"To apply the tools' descriptions, copy them from {shown(path)} into your code."
    else:
        text = f"To apply the tools' descriptions, merge {shown(path)} into {shown(experiment.prompt.path)}."
    return Notice(
        "apply", text + (f" Put your secret back where it says {MARK}." if MARK in redacted(file.text) else "")
    )
