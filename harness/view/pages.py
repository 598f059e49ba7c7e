"""Makes the pages of `harness view`: the list of runs, a run, two side by side, and a question to label."""

import secrets
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from harness.api.commands import apply_labels
from harness.common.errors import HarnessError
from harness.common.json_data import digest, to_json
from harness.common.phrases import counted
from harness.report import tables
from harness.report.gate import TONES
from harness.report.html import payload
from harness.report.html.page import Served, Subject, render, script_of, subject_in, templates
from harness.runs import folder, in_progress, labels
from harness.runs.folder import Results
from harness.runs.judging import judge_notes
from harness.runs.labels import BlindQuestion
from harness.types import Notice
from harness.view.runs import ListedRun, runs_of, version_of

_ALL_RUNS = ("All runs", "/")


class NotFound(HarnessError):
    """The address names nothing that is served."""


def address(path: str, **query: object) -> str:
    return f"{path}?{urlencode(query)}"


class Pages:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.token = secrets.token_urlsafe()  # in each form, which no other site's page can read
        self._before_recording: dict[str, str] = {}  # the stored version of each run that was seen to record

    def status(self, name: str = "") -> str:
        """Returns a text that changes whenever that run does, or without a name, the list of runs."""
        runs = runs_of(self.root)
        if name:
            return runs[name].version if name in runs else ""
        return digest([(run.name, run.is_running or run.version) for run in runs.values()])

    def list_of_runs(self) -> str:
        version, runs = self.status(), list(runs_of(self.root).values())
        finished = [run.name for run in runs if not run.is_running]
        after = next((name for name in finished if f"{name}~1" in finished), None)
        pair = (f"{after}~1", after) if after else finished[1::-1]
        return self._render("runs", runs=runs, finished=finished, pair=pair, tones=TONES, version=version)

    def run(self, name: str) -> str:
        if name in self._before_recording and name not in runs_of(self.root):
            raise NotFound(f"The recording of {name} was stopped before it ended. Run it again to go on.")
        run = self._find(name)
        stored = version_of(run.path / folder.TRACES)
        if run.is_running:
            self._before_recording[name] = stored
        was_stopped = not run.is_running and self._before_recording.get(name) == stored
        label_versions = tuple(map(version_of, sorted((self.root / labels.FOLDER).glob("*.jsonl"))))
        return _run_page(self.root, run, run.version, label_versions, was_stopped)

    def comparison(self, before: str, after: str) -> str:
        old, new = (folder.load(self._find(name).path) for name in (before, after))
        if not (old.rows and new.rows):
            raise HarnessError("One of these runs has no episodes, so there is nothing to compare.")
        links = [("Swap", address("/compare", before=after, after=before)), _ALL_RUNS]
        return "".join(render(Subject(new, before=old, names=(before, after), served=Served(links))))

    def question(self, name: str, count: int, number: int = 0) -> str:
        """Shows the question with that number, or else the first that is open, or else how well the judge did."""
        run = self._find(name)
        results, questions = _questions(run, run.version, count)
        file = labels.labels_file(self.root, results.about.experiment)
        answers = labels.read_labels(file)
        waiting = [at for at, each in enumerate(questions, 1) if each.question.id not in answers]
        number = number if 0 < number <= len(questions) else next(iter(waiting), 0)
        common = {"name": name, "count": count, "total": len(questions), "file": file.relative_to(self.root).as_posix()}
        if not number:  # sooner, the judge's words could sway the answers that are left
            analysis = labels.with_labels(results, self.root).analysis
            notes = judge_notes(analysis.about, analysis.comparisons)
            more = any(each.episodes - each.errors > count for each in analysis.summaries)
            return self._render("labelled", agreement=tables.agreement(analysis), notes=notes, has_more=more, **common)
        question, talk, images = questions[number - 1]
        return self._render(
            "question",
            number=number,
            answered=len(questions) - len(waiting),
            id=question.id,
            rubric=question.grade.rubric,
            given=answers.get(question.id),
            talk=talk,
            images=[each.url for each in payload.images([results]) if each.image in images],
            **common,
        )

    def answer(self, name: str, count: int, question_id: str, *, passed: bool, replaces: bool) -> str:
        """Saves an answer, and returns the address to go on to."""
        run = self._find(name)
        results, questions = _questions(run, run.version, count)
        ids = [each.question.id for each in questions]
        if question_id not in ids:
            raise HarnessError(f"{name} was run again, and no longer has that question. The answer was not saved.")
        file, at = labels.labels_file(self.root, results.about.experiment), ids.index(question_id)
        answers = labels.add_label(file, questions[at].question, passed, replaces=replaces)
        if answers[question_id].passed != passed:  # someone else was quicker, and the page shows their answer
            return address("/label", run=name, count=count, number=at + 1)
        if answers.keys() >= set(ids):
            apply_labels(self.root, run.path)
        return address("/label", run=name, count=count)

    def error(self, message: str) -> str:
        return self._render("error", message=message)

    def _find(self, name: str) -> ListedRun:
        if (run := runs_of(self.root).get(name)) is None:
            raise NotFound(f"There is no run named {to_json(name)} under reports/.")
        return run

    def _render(self, template: str, **values: Any) -> str:
        script, script_hash = script_of("small_pages")
        return (
            templates()
            .get_template(f"view/{template}.html.j2")
            .render(
                values,
                project=self.root.resolve().name,
                token=self.token,
                address=address,
                to_json=to_json,
                script=script,
                script_hash=script_hash,
            )
        )


@lru_cache(maxsize=4)
def _run_page(root: Path, run: ListedRun, version: str, label_versions: tuple[str, ...], was_stopped: bool) -> str:
    stopped = Notice(
        "stopped", f"A recording was stopped before it ended. This is the run of {run.time:%Y-%m-%d %H:%M}."
    )
    served = Served([_ALL_RUNS], address("/status", run=run.name), version, notices=[stopped] * was_stopped)
    if running := in_progress.read(run.path):
        done = len(running.results.rows)
        amount = f"{done:,} of {counted(running.size, 'episode')}" if running.size else counted(done, "episode")
        progress = f"Running: {amount} so far. The verdict comes at the end."
        return "".join(render(Subject(running.results, served=replace(served, progress=progress))))
    subject = subject_in(run.path)
    if subject.results.about.judged:
        served = replace(served, links=[("Label", address("/label", run=run.name)), _ALL_RUNS])
    return "".join(render(replace(subject, results=labels.with_labels(subject.results, root), served=served)))


@lru_cache(maxsize=2)
def _questions(run: ListedRun, version: str, count: int) -> tuple[Results, list[BlindQuestion]]:
    results = folder.load(run.path)
    if not (questions := labels.blind_questions(results, count)):
        raise HarnessError(f"{run.name} has no judged check, so there is nothing to label.")
    return results, questions
