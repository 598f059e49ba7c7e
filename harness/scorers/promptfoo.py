"""Applies an assertion of promptfoo to an answer, with its transforms, weights and thresholds."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

from harness.common import wording
from harness.common.errors import ConfigError
from harness.common.json_data import as_text, preview
from harness.config.checks import ASSERTION
from harness.config.promptfoo.assertions import CODE, SET, Assertion
from harness.config.promptfoo.tests import DESCRIPTION, METADATA, Graded
from harness.config.scenario import Scenario
from harness.config.schema import as_list
from harness.config.scripts import Script, Threw
from harness.config.templates.as_written import to_compact_json
from harness.protocols import CheckSource, Scorer, Submission
from harness.scorers.checks import NO_ANSWER
from harness.scorers.javascript import variables_of
from harness.scorers.judge import judged
from harness.scorers.promptfoo_kinds import Answer, holds, output_of, validate
from harness.scorers.similarity import similarity
from harness.types import Score

_SIMILAR_ENOUGH = 0.75


class Outcome(NamedTuple):
    passed: bool
    score: float  # which the user's code may put outside 0 to 1
    reason: str = ""


class AssertionScorer(Scorer):
    key = ASSERTION
    is_written = False

    def __init__(self, name: str, graded: Graded) -> None:
        self._name, self._graded, assertion = name, graded, graded.assertion
        every = list(assertion.every())
        self.code, self.runs_code = graded.files, bool(graded.scripts)
        self.expects = _question(assertion)
        self.embeds = any(each.kind == "similar" for each in every)
        self.rubric = _question(assertion) if any(each.kind == "llm-rubric" for each in every) else ""
        least = _SIMILAR_ENOUGH if assertion.kind == "similar" and assertion.threshold is None else assertion.threshold
        gives_score = assertion.kind in (*CODE, SET, "similar", "llm-rubric") and not assertion.negated
        self.min = least if gives_score and least is not None and 0 <= least <= 1 else None

    @classmethod
    def configured(cls, source: CheckSource) -> Self:
        return cls(source.name, source.setting)

    def validate(self, scenario: Scenario) -> None:
        for script in self._graded.scripts:
            script.check()
        for each in self._graded.assertion.every():
            validate(each)

    async def score(self, submission: Submission) -> Score:
        if not submission.finish:
            return NO_ANSWER
        assertion, by_model, transform = self._graded
        grading = _Grading(self._name, submission)
        try:
            output = output_of(submission)
            for script in (by_model.get(submission.trace.episode.model), transform):
                output = grading.transformed(script, output)
            passed, score, reason = await grading.outcome(assertion, output, is_weighed=False)
        except Threw as error:
            return Score(False, f"its transform failed: {error}")
        value = passed if self.min is None else min(1.0, max(0.0, score))
        return Score(value, reason, self.rubric, verdict=None if self.min is None else passed)


def _question(assertion: Assertion) -> str:
    """Returns what a judge is asked, or for a set what a person who checks the judge is asked."""
    if assertion.kind == "llm-rubric":
        rubric = as_text(assertion.value).strip()
        return wording.NOT_THIS.format(rubric=rubric) if assertion.negated else rubric
    if assertion.kind != SET:
        return _described(assertion)
    share = (
        "All of these hold" if assertion.threshold is None else f"By weight, {assertion.threshold:.0%} of these hold"
    )
    return "\n".join([f"{share}:", *(f"- {_question(each)} (weight {each.weight:g})" for each in assertion.parts)])


def _described(assertion: Assertion) -> str:
    wanted = assertion.threshold if assertion.value is None else assertion.value
    return f"{'not-' * assertion.negated}{assertion.kind}{'' if wanted is None else f' {preview(wanted, 80)}'}"


class _Grading:
    def __init__(self, name: str, submission: Submission) -> None:
        self._name, self._submission = name, submission

    def _context(self, assertion: Assertion | None = None) -> dict[str, Any]:
        """Returns what the user's code is given beside the output."""
        trace, scenario, model = self._submission.trace, self._submission.scenario, self._submission.model
        cells, sent = scenario.vars["vars"], trace.request(trace.turns[0]) if trace.turns else []
        metadata = {name.removeprefix(METADATA): value for name, value in cells.items() if name.startswith(METADATA)}
        values, reply = variables_of(scenario), trace.turns[-1].reply if trace.turns else None
        usage = {"prompt": reply.prompt_tokens or 0, "completion": reply.completion_tokens or 0} if reply else {}
        return {
            "vars": values,
            "prompt": sent[0].text if len(sent) == 1 else as_text(list(map(dict, sent))),
            "test": {"vars": values, "metadata": metadata, "description": cells.get(DESCRIPTION)},
            "config": dict(assertion.config) if assertion else {},
            "provider": {"label": trace.episode.model, "modelName": model.name},
            "providerResponse": {
                "output": output_of(self._submission),
                "finishReason": reply and reply.finish_reason,
                "tokenUsage": {**usage, "total": sum(usage.values())},
            },
        }

    def transformed(self, script: Script | None, output: Any) -> Any:
        if script and (output := script(output, self._context())) is None:
            raise Threw("it returned nothing")
        return output

    async def outcome(self, assertion: Assertion, output: Any, *, is_weighed: bool) -> Outcome:
        """`is_weighed` says that its score counts towards the threshold of a set."""
        output = self.transformed(assertion.transform, output)
        if assertion.kind == SET:
            outcome = await self._of_set(assertion, output, is_weighed=is_weighed)
        elif assertion.kind in CODE:
            outcome = self._of_code(assertion, output)
        else:
            outcome = await self._of_value(assertion, output, is_weighed=is_weighed)
        return outcome._replace(passed=True) if assertion.weight == 0 else outcome

    async def _of_set(self, group: Assertion, output: Any, *, is_weighed: bool) -> Outcome:
        is_weighed = is_weighed or group.threshold is not None
        outcomes = [(each, await self.outcome(each, output, is_weighed=is_weighed)) for each in group.parts]
        weights = sum(each.weight for each in group.parts)
        score = sum(each.weight * outcome.score for each, outcome in outcomes) / weights if weights else 0.0
        reasons = [outcome.reason for _, outcome in outcomes if not outcome.passed]
        return Outcome(not reasons if group.threshold is None else score >= group.threshold, score, "; ".join(reasons))

    def _of_code(self, assertion: Assertion, output: Any) -> Outcome:
        assert assertion.script
        try:
            result = assertion.script(output, self._context(assertion))
        except Threw as error:
            return Outcome(False, 0, f"its {assertion.kind} raised {error}")
        result = _plainly(result) if assertion.kind == "python" else result
        least, reason = assertion.threshold, f"its {assertion.kind} gave {preview(result, 80)}"
        fields = result if isinstance(result, dict) else {}
        if isinstance(result, bool):
            passed, score = result, float(result != assertion.negated)
        elif isinstance(result, int | float):
            passed, score = result > 0 if least is None else result >= least, result
        elif isinstance(stated := fields.get("pass", fields.get("pass_")), bool):
            score = fields["score"] if isinstance(fields.get("score"), int | float) else float(stated)
            passed = stated and not (assertion.kind == "python" and least is not None and score < least)
            reason = as_text(fields.get("reason") or reason)
        else:
            return Outcome(False, 0, f"{reason}, which is no verdict")
        passed = passed != assertion.negated
        return Outcome(passed, score, "" if passed else reason)

    async def _of_value(self, assertion: Assertion, output: Any, *, is_weighed: bool) -> Outcome:
        if assertion.script:
            try:
                assertion = replace(assertion, value=assertion.script(output, self._context(assertion)))
            except Threw as error:
                return Outcome(False, 0, f"the code for its value raised {error}")
            if assertion.value in (None, "", []):
                raise ConfigError(assertion.where, "the code for this assertion's value returned nothing.")
        text = output if isinstance(output, str) else to_compact_json(output)
        if assertion.kind == "llm-rubric":
            return await self._of_judge(assertion, text, is_weighed=is_weighed)
        if assertion.kind == "similar":
            return await self._of_embedding(assertion, text)
        passed = holds(assertion, Answer(output, text, self._submission)) != assertion.negated
        return Outcome(passed, float(passed), "" if passed else f"{_described(assertion)} fails on {preview(text)}")

    async def _of_judge(self, assertion: Assertion, text: str, *, is_weighed: bool) -> Outcome:
        least, finish = assertion.threshold, self._submission.names["finish"]
        gives_score = is_weighed or least is not None
        answer = None if text in (finish, to_compact_json(finish)) else text  # which a transform has made
        score = await judged(self._name, _question(assertion), self._submission, gives_score=gives_score, answer=answer)
        says_so = score.value > 0 if score.verdict is None else score.verdict
        return Outcome(says_so and score.value >= (least or 0), float(score.value), score.reason)

    async def _of_embedding(self, assertion: Assertion, text: str) -> Outcome:
        least = _SIMILAR_ENOUGH if assertion.threshold is None else assertion.threshold
        best = 0.0
        for reference in as_list(assertion.value):
            if (best := max(best, await similarity(text, as_text(reference), self._submission))) >= least:
                break
        passed = best <= least if assertion.negated else best >= least
        return Outcome(passed, 1 - best if assertion.negated else best, f"its similarity is {best:.2f}")


def _plainly(result: Any) -> Any:
    """Returns Python's result as plain data. A check may return it as text, or as an object of its own."""
    if isinstance(result, str):
        with suppress(ValueError):
            return json.loads(result if result.startswith("{") else result.lower())
    if hasattr(result, "item"):  # a number of NumPy
        return result.item()
    return json.loads(json.dumps(result, default=lambda value: getattr(value, "__dict__", str(value))))
