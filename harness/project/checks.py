"""A scenario's named checks, and a goal that compares states."""

import re
from functools import cached_property
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, model_validator

from harness.core.errors import BadFile, Where
from harness.project.functions import PythonFunction
from harness.project.schema import ExpressionField, Names, Spec, TemplateField
from harness.templates.compiled import Expression


class CheckSettings(Spec):
    noun = "a check"

    test: ExpressionField | None = None
    judge: TemplateField | None = None
    python: str | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.test, self.judge, self.python)) != 1:
            raise BadFile(self.at(), 'a check is an expression, or has one of "judge" and "python".')
        return self


CheckField = Annotated[
    CheckSettings, BeforeValidator(lambda given: given if isinstance(given, dict) else {"test": given})
]


class Rubric(NamedTuple):
    text: str
    where: Where


Check = Expression | PythonFunction | Rubric
CHECK_PARAMETERS = ("state", "finish", "calls", "said", "turns", "task", "vars")


def rubric_from(text: str, where: Where) -> Rubric:
    if not text.strip():
        raise BadFile(where, "this rubric is empty. Say what the judge should look for.")
    return Rubric(text.strip(), where)


class SameAs(Spec):
    noun = '"goal"'

    same_as: Literal["solution"]
    ignore: Names = []

    @cached_property
    def ignored(self) -> list[list[str]]:
        """Each path as its keys, which may be globs."""
        return [re.findall(r"""[^.\[\]'"]+""", path.removeprefix("state.")) for path in self.ignore]


class Persona(Spec):
    noun = '"user"'

    play: TemplateField
