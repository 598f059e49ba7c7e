"""A check as a scenario writes it, and the scorer that its key names."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import ConfigError, suggest
from harness.common.plugins import subclasses_in
from harness.common.yaml_files import locate
from harness.config.schema import without_nulls
from harness.config.templates.compiled import Context, Expression, Template
from harness.protocols import CheckSource, Scorer

EXPRESSION = "test"
"""The key of a check that is written as a bare expression."""
ASSERTION = "assert"
"""The key of a check that a case has as an assertion of promptfoo."""
MIN = "min"


@cache
def _every_scorer() -> dict[str, type[Scorer]]:
    return {kind.key: kind for kind in subclasses_in("harness.scorers", Scorer, "key")}


def known_scorers() -> dict[str, type[Scorer]]:
    """Returns those that can stand under `checks`."""
    return {key: kind for key, kind in _every_scorer().items() if kind.is_written}


def make_scorer(key: str, source: CheckSource) -> Scorer:
    scorer = _every_scorer()[key].configured(source)
    if source.min is not None:
        scorer.min = source.min
    return scorer


class WrittenCheck(NamedTuple):
    """An expression is computed when an episode ends. Any other value is text that each case fills in."""

    key: str
    value: Expression | Template
    min: float | None = None

    def scorer(self, name: str, context: Context, root: Path) -> Scorer:
        setting = self.value(context) if isinstance(self.value, Template) else self.value
        return make_scorer(self.key, CheckSource(name, setting, self.value.where, root, self.min))


def written_check(source: Any) -> WrittenCheck:
    if not isinstance(source, dict):
        return WrittenCheck(EXPRESSION, Expression(source))
    for key in source:
        if key not in (allowed := [*known_scorers(), MIN]):
            hint = f'The least score that passes is "{MIN}".' if key == "threshold" else suggest(key, allowed)
            raise ConfigError(locate(source, key), f'unknown key "{key}" in a check. {hint}')
    if len(keys := [key for key in without_nulls(source) if key != MIN]) != 1:
        others = ", ".join(f'"{key}"' for key in sorted(known_scorers()))
        raise ConfigError(locate(source), f"a check is an expression, or has one of {others}.")
    [key], least = keys, source.get(MIN)
    if least is not None and (type(least) not in (int, float) or not 0 <= least <= 1):
        raise ConfigError(locate(source, MIN), f'"{MIN}" is the least score that passes. Give a number from 0 to 1.')
    return WrittenCheck(key, Expression(source[key]) if key == EXPRESSION else Template(source[key]), least)
