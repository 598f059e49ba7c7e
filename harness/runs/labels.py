"""Stores labels, which are answers to the judge's questions, and samples the episodes to label."""

from collections import defaultdict
from dataclasses import replace
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from harness.common.errors import ConfigError
from harness.common.files import file_name, locked, write_text
from harness.common.json_data import digest
from harness.common.tables import read_json
from harness.runs.analysis import ArmKey
from harness.runs.folder import Results
from harness.runs.metadata import LabelledEpisode
from harness.scorers.metrics import CHECK, SUCCESS
from harness.scorers.stopping import succeeds
from harness.scorers.transcript import talk_of
from harness.types import EpisodeId, Record, Score

FOLDER = "labels"
VERSION = 1
USUAL_COUNT = 30  # of episodes to label from each variant


class Label(Record, frozen=True):
    """Holds one line of the file. `question` is a digest of the rubric and the transcript, so it fits no other."""

    version: int
    question: str
    check: str
    passed: bool
    by_model: bool = False


class Question(NamedTuple):
    id: str
    check: str
    grade: Score


class BlindQuestion(NamedTuple):
    """Holds a question with the episode as the judge saw it, which does not tell the variant."""

    question: Question
    talk: list[dict[str, Any]]
    images: tuple[str, ...]


class SampledEpisode(NamedTuple):
    episode: EpisodeId
    questions: list[Question]
    succeeds_otherwise: bool  # if the judged checks are left aside


def labels_file(root: Path, experiment: str) -> Path:
    return root / FOLDER / f"{file_name(experiment)}.jsonl"


def read_labels(path: Path) -> dict[str, Label]:
    answers = {}
    for cells, where in read_json(path) if path.exists() else ():
        try:
            answer = msgspec.convert(cells, Label)
        except msgspec.ValidationError as error:
            raise ConfigError(where, f"this is no label ({error}). Remove the line.") from None
        if answer.version != VERSION:
            raise ConfigError(where, f"this label has version {answer.version}. Upgrade prompt-harness.")
        answers[answer.question] = answer
    return answers


def add_label(
    path: Path, question: Question, passed: bool, *, by_model: bool = False, replaces: bool = False
) -> dict[str, Label]:
    """Stores one answer, and returns all that the file now holds.

    Several people may be labelling at once, so an answer that is already there stands, unless this one `replaces` it.
    """
    with locked(path.parent, wait=True):
        answers = read_labels(path)
        if replaces or question.id not in answers:
            answers[question.id] = Label(VERSION, question.id, question.check, passed, by_model)
            write_text(path, "".join(f"{msgspec.json.encode(answer).decode()}\n" for answer in answers.values()))
    return answers


def draws(results: Results) -> dict[ArmKey, list[SampledEpisode]]:
    """Returns each variant's episodes in a shuffled order that is independent of their outcomes."""
    found: dict[ArmKey, list[SampledEpisode]] = defaultdict(list)
    for trace in (trace for trace in results.traces() if trace.ending.kind != "error"):
        talk = talk_of(trace)
        questions = [
            Question(digest([score.rubric, talk]), name, score) for name, score in trace.checks.items() if score.rubric
        ]
        others = {name: score for name, score in trace.checks.items() if not score.rubric}
        found[trace.episode.model, trace.episode.variant].append(
            SampledEpisode(trace.episode, questions, succeeds(trace, others))
        )
    return {arm: sorted(own, key=lambda drawn: digest(drawn.episode)) for arm, own in found.items()}


def _in_blind_order(results: Results, count: int) -> list[SampledEpisode]:
    """A round has one episode of each variant, in an order that does not tell which is whose."""
    rounds = zip_longest(*([drawn for drawn in own if drawn.questions][:count] for own in draws(results).values()))
    return [
        drawn
        for each in rounds
        for drawn in sorted(filter(None, each), key=lambda drawn: digest(["blind", drawn.episode]))
    ]


def blind_questions(results: Results, count: int) -> list[BlindQuestion]:
    """Returns the questions of `count` episodes from each variant, in the order in which to ask them."""
    waiting = _in_blind_order(results, count)
    episodes = {drawn.episode for drawn in waiting}
    seen = {trace.episode: (talk_of(trace), trace.images) for trace in results.traces() if trace.episode in episodes}
    return [BlindQuestion(question, *seen[drawn.episode]) for drawn in waiting for question in drawn.questions]


def with_labels(results: Results, root: Path) -> Results:
    """Adds labels to the results. Only an unbroken start of each draw counts, since picked labels are biased."""
    if not results.about.judged or not (answers := read_labels(labels_file(root, results.about.experiment))):
        return results
    labelled = []
    for own in draws(results).values():
        start = list(takewhile(lambda drawn: all(each.id in answers for each in drawn.questions), own))
        for episode, questions, otherwise in start if any(drawn.questions for drawn in start) else ():
            verdicts = {CHECK + each.check: (each.grade.passed, answers[each.id].passed) for each in questions}
            judged, told = (otherwise and all(pair[side] for pair in verdicts.values()) for side in (0, 1))
            by_model = any(answers[each.id].by_model for each in questions)
            labelled.append(LabelledEpisode(episode, {**verdicts, SUCCESS.name: (judged, told)}, by_model))
    return replace(results, about=msgspec.structs.replace(results.about, labelled=tuple(labelled)))
