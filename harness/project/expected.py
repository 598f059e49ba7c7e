"""The `__expected` columns of a table, as promptfoo's users write them."""

import csv
import re
from typing import Any

import yaml

from harness.core import wording
from harness.core.errors import BadFile, Where
from harness.core.json_data import as_text, to_json
from harness.core.located import text_at
from harness.project.checks import Check, rubric_from
from harness.templates.compiled import Context, Expression, Template

_COLUMN = re.compile(r"__(expected_?\d*)")
_CHANGE_THE_TEST = re.compile(r"__(?:prefix|suffix|threshold|config.*)")
_CELL = re.compile(
    r"(?P<not>not-)?(?P<kind>[a-z][a-z0-9]*(?:-[a-z0-9]+)*)(?P<limit>\([\d.]+\))?(?::(?P<value>.*))?", re.DOTALL
)
_ONE_TEXT = {
    "equals": "exactly({})",
    "contains": "containing({})",
    "icontains": "containing({}, ignore_case=true)",
    "starts-with": "starting({})",
    "regex": "matching({})",
}
_JSON = {"is-json": "json", "contains-json": "containing_json"}
_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_RUBRICS = ("llm-rubric", "grade")
_TAKE_NO_VALUE = re.compile(r"(?:is|contains|context)-.*|answer-relevance|moderation|guardrails|perplexity-score")


def is_expectation(column: str) -> bool:
    return bool(_COLUMN.fullmatch(column))


def checks_in(values: dict[str, Any], context: Context, where: Where) -> dict[str, Check]:
    """Those of one row, named after their columns."""
    checks = {}
    for column, cell in values.items():
        text = "" if cell is None else as_text(cell).strip() if str(column).startswith("__") else ""
        if text and (found := _COLUMN.fullmatch(column)):
            checks[found[1]] = _check(Template(text_at(text, where))(context) if "{{" in text else text, where)
        elif text and _CHANGE_THE_TEST.fullmatch(column):
            raise BadFile(where, f'the column "{column}" is not supported. Remove it.')
    return checks


def _check(text: str, where: Where) -> Check:
    cell = _CELL.fullmatch(text)
    kind, value = (cell["kind"], (cell["value"] or "").strip()) if cell else ("", "")
    is_named = cell and (cell["value"] is not None or cell["limit"] or _TAKE_NO_VALUE.fullmatch(kind))
    if not (cell and is_named) or (kind in ("http", "https") and value.startswith("//")):
        return Expression(f"finish is exactly({to_json(text)})", where)
    if cell["limit"] or kind not in (*_ONE_TEXT, *_JSON, *_LISTS, *_RUBRICS):
        known = ", ".join((*_ONE_TEXT, *_LISTS, *_JSON, _RUBRICS[0]))
        mend = f'Use one of {known}, or write a check under "checks". For a plain text, put "equals:" before it.'
        raise BadFile(where, f'the kind of assertion "{kind}{cell["limit"] or ""}" is not supported. {mend}')
    if not value and kind not in _JSON:
        raise BadFile(where, f'"{kind}" has nothing to look for. Fill it in, or empty the cell.')
    if kind in _RUBRICS:
        return rubric_from(wording.NOT_THIS.format(rubric=value) if cell["not"] else value, where)
    test = _test(kind, value, where)
    check = Expression(f"not ({test})" if cell["not"] else test, where)
    check({"finish": "{}"})  # so that a bad pattern or schema shows before any model is asked
    return check


def _test(kind: str, value: str, where: Where) -> str:
    if kind in _JSON:
        try:
            return f"finish is {_JSON[kind]}({to_json(to_json(yaml.safe_load(value))) if value else ''})"
        except (yaml.YAMLError, TypeError):
            raise BadFile(where, f'what follows "{kind}" must be a JSON Schema.') from None
    if kind in _LISTS:
        single, _, how = kind.partition("-")
        texts = [text.strip() for text in next(csv.reader([value.replace("\n", " ")], skipinitialspace=True))]
        return (" or " if how == "any" else " and ").join(_test(single, text, where) for text in texts if text)
    return f"finish is {_ONE_TEXT[kind].format(to_json(value))}"
