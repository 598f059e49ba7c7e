"""The check that compares an answer with a case's label."""

from dataclasses import dataclass
from typing import Self

from harness.common.errors import ConfigError
from harness.common.json_data import preview
from harness.config.classes import LABEL, Labelled
from harness.config.templates.wanted import BadTest
from harness.protocols import CheckSource, Scorer, Submission
from harness.types import Score


@dataclass
class LabelScorer(Scorer):
    key = LABEL
    is_written = False
    case: Labelled

    @classmethod
    def configured(cls, source: CheckSource) -> Self:
        return cls(source.setting)

    async def score(self, submission: Submission) -> Score:
        classes, label, predicted = self.case
        right, answer = classes.named_by(label), submission.names["finish"]
        if not submission.finish:
            return Score(False, "it gave no answer", classes=(right, ""))
        try:
            answer = predicted(submission.names) if predicted else answer
        except ConfigError as error:  # the model chose the answer, which may lack the field
            if isinstance(error.__cause__, BadTest):
                raise
            return Score(False, f'"predicted" finds nothing in {preview(answer, 80)}', classes=(right, ""))
        given = classes.named_by(answer)
        reason = f"it answered {preview(answer, 80)}{'' if given else ', which is no class'}, and the label is {right}"
        return Score(given == right, "" if given == right else reason, classes=(right, given))
