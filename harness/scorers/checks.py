"""The checks that cost nothing: an expression, and a function of the user's."""

import inspect
from copy import deepcopy
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from msgspec.structs import replace

from harness.common.errors import ConfigError, Where, suggest
from harness.config.checks import EXPRESSION
from harness.config.functions import PythonFunction, raised_by
from harness.config.scenario import Scenario
from harness.config.templates.compiled import Expression
from harness.config.templates.wanted import BadTest
from harness.protocols import CheckSource, Scorer, Submission
from harness.types import Score
from harness.world.state import private_copy

CHECK_PARAMETERS = ("state", "finish", "calls", "said", "turns", "task", "vars")
NO_ANSWER = Score(False, "it gave no answer")


async def score_of(check: Scorer, submission: Submission) -> Score:
    """Returns what the check gives, with the least value that passes if it is declared to give a score."""
    score = await check.score(submission)
    score = score if check.min is None else replace(score, value=float(score.value), min=check.min)
    return score if score.passed else replace(score, expected=check.expects)


def score_from(result: Any, least: float | None, name: str, where: Where) -> Score:
    """Reads what the user's code returned: a verdict, or a score if the check has a `min`, and perhaps a reason."""
    match result:
        case (value, reason):
            score = Score(value, str(reason))
        case {"score": value} if least is not None:
            verdict = False if result.get("pass") is False else None
            score = Score(value, str(result.get("reason") or ""), verdict=verdict)
        case {"pass": bool(value)}:
            score = Score(value, str(result.get("reason") or ""))
        case value:
            score = Score(value, "" if value is True else f"{name} gave {value!r}")
    if isinstance(value, bool):
        return score
    if least is not None and isinstance(value, Real) and 0 <= float(value) <= 1:
        return replace(score, value=float(value))
    hint = "Return a number from 0 to 1"
    if least is None:
        hint = 'For a score, give the check a "min". Or return True or False'
    raise ConfigError(where, f"{name} gave {repr(result)[:60]}. {hint}, or that and a reason.")


@dataclass
class ExpressionScorer(Scorer):
    key = EXPRESSION
    test: Expression

    @classmethod
    def configured(cls, source: CheckSource) -> Self:
        scorer = cls(source.setting)
        scorer.expects = " ".join(scorer.test.source.split())
        return scorer

    async def score(self, submission: Submission) -> Score:
        reads_answer = any(use.name == "finish" for use in self.test.uses)
        if reads_answer and not submission.finish:
            return NO_ANSWER
        try:
            result = self.test.of_latest_call(submission.names)
        except ConfigError as error:
            if isinstance(error.__cause__, BadTest):
                raise ConfigError(error.where, f"in {submission.scenario.id}, {error.message}") from None
            # The model chose the value. As an error, one of the wrong shape would be left out of the rates.
            if not reads_answer:
                raise
            result = False
        if self.min is not None and result is not None:
            score = score_from(result, self.min, f"in {submission.scenario.id}, this", self.test.where)
            return Score(score.value, "" if score.value >= self.min else self.test.with_values(submission.names))
        return Score(True) if result else Score(False, self.test.with_values(submission.names))


class PythonScorer(Scorer):
    key = "python"
    runs_code = True

    def __init__(self, function: PythonFunction) -> None:
        self.function, self.code = function, [function.path]
        self.expects = f"{function.path.name}:{function.name}"

    @classmethod
    def configured(cls, source: CheckSource) -> Self:
        return cls(PythonFunction.named(source.root, source.setting, source.where))

    def validate(self, scenario: Scenario) -> None:
        _parameters_of(self.function, scenario)

    async def score(self, submission: Submission) -> Score:
        check, wanted = self.function, _parameters_of(self.function, submission.scenario)
        if "finish" in wanted and not submission.finish:
            return NO_ANSWER
        names = {**submission.names, "task": submission.scenario.task, "calls": list(submission.names["calls"])}
        copies = {name: private_copy(names[name]) if name == "state" else deepcopy(names[name]) for name in wanted}
        try:
            result = check.loaded(**copies)
        except AssertionError as error:
            return Score(False, str(error) or f"an assertion in {check.name} failed")
        except (Exception, SystemExit) as error:  # the user's code can raise anything
            raise raised_by(check.loaded, error) from error
        return score_from(result, self.min, check.name, check.where)


def _parameters_of(check: PythonFunction, scenario: Scenario) -> list[str]:
    """Returns the names that a Python check asks for."""
    offered, declared = [*CHECK_PARAMETERS, *scenario.vars], inspect.signature(check.loaded).parameters
    for name, parameter in declared.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            return offered
        if name not in offered and parameter.default is parameter.empty:
            raise ConfigError(
                check.where, f'the check takes "{name}", which the harness does not give. {suggest(name, offered)}'
            )
    return [name for name in declared if name in offered]
