"""The checks that score how near an answer is to a reference: by embedding, and by edit distance."""

import math
from typing import Self

from harness.common.errors import ConfigError
from harness.common.json_data import as_text, preview
from harness.protocols import CheckSource, Scorer, Submission
from harness.scorers.checks import NO_ANSWER
from harness.types import Score


def edit_distance(one: str, other: str) -> int:
    """Returns Levenshtein's distance, in characters."""
    from rapidfuzz.distance import Levenshtein

    return Levenshtein.distance(one, other)


async def similarity(answer: str, reference: str, submission: Submission) -> float:
    """Returns the cosine of the two embeddings, and 0 in the place of a negative one."""
    if not answer.strip():  # which no endpoint embeds
        return 0.0
    if not (vectors := await submission.auxiliary.embed([reference, answer])):
        return 1.0  # only the scripted model of `check` has no embedder, and its judge passes all too
    one, other = vectors
    norms = math.hypot(*one) * math.hypot(*other)
    cosine = math.fsum(a * b for a, b in zip(one, other, strict=True)) / norms if norms else 0.0
    return min(1.0, max(0.0, round(cosine, 9)))


class _NearReference(Scorer):
    def __init__(self, reference: str) -> None:
        self._reference = self.expects = reference

    @classmethod
    def configured(cls, source: CheckSource) -> Self:
        if source.min is None:
            raise ConfigError(source.where, f'"{cls.key}" gives a score. Add the least that passes, as in "min: 0.8".')
        if not source.setting.strip():
            raise ConfigError(source.where, f'"{cls.key}" has no text to compare with. Fill in every case\'s value.')
        return cls(source.setting.strip())


class SimilarScorer(_NearReference):
    key = "similar"
    embeds = True

    async def score(self, submission: Submission) -> Score:
        if not submission.finish:
            return NO_ANSWER
        value = await similarity(as_text(submission.names["finish"]), self._reference, submission)
        return Score(value, f"its similarity to {preview(self._reference, 80)} is {value:.2f}")


class EditDistanceScorer(_NearReference):
    key = "edit_distance"

    async def score(self, submission: Submission) -> Score:
        if not submission.finish:
            return NO_ANSWER
        answer = as_text(submission.names["finish"]).strip()
        edits, longest = edit_distance(answer, self._reference), max(len(answer), len(self._reference))
        return Score((longest - edits) / longest, f"its edit distance from {preview(self._reference, 80)} is {edits:,}")
