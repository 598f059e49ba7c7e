"""The command that checks a judge against a person."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from harness.cli import options as o
from harness.cli.reading import run_path
from harness.core.errors import HarnessError


def label(
    run: o.Run,
    count: Annotated[int, Option(metavar="N", min=1, help="Episodes to label from each variant.")] = 30,
    by_model: Annotated[bool, Option("--by-model", help="A model gives the answers, and reports say so.")] = False,
) -> None:
    """Answer the judge's questions yourself, blind, on episodes drawn at random.

    Answers go to labels/EXPERIMENT.jsonl as you give them. Stop with q, and run this again to go on.
    """
    from harness.api import commands
    from harness.core.paths import shown
    from harness.core.talk import talk_of
    from harness.project.layout import find_settings
    from harness.report import tables
    from harness.report.terminal import Terminal
    from harness.results import folder, labels
    from harness.results.judging import judge_notes

    path, terminal = run_path(run), Terminal()
    results = folder.load(path)
    if not results.about.judged:
        raise HarnessError(f"{shown(path)} has no judged check, so there is nothing to label.")
    root = find_settings(Path()).parent
    file = labels.labels_file(root, results.about.experiment)
    answers, waiting = labels.read_labels(file), labels.in_blind_order(results, count)
    episodes = {drawn.episode for drawn in waiting}
    talks = {trace.episode: talk_of(trace) for trace in results.traces() if trace.episode in episodes}
    questions = [(talks[drawn.episode], question) for drawn in waiting for question in drawn.questions]
    for number, (talk, question) in enumerate(questions, 1):
        if question.id not in answers:
            terminal.talk(f"Question {number} of {len(questions)}", talk, question.grade.rubric)
            if (passed := _yes_or_no()) is None:
                break
            answers[question.id] = labels.Answered(labels.VERSION, question.id, question.check, passed, by_model)
            labels.write_labels(file, answers)
    analysis = commands.apply_labels(results, root, path).analysis
    done = sum(question.id in answers for _, question in questions)
    terminal.line(f"\n{done} of {len(questions)} questions are answered, in {shown(file)}. Commit that file.")
    if len({question.id for _, question in questions}) < len(questions):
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
