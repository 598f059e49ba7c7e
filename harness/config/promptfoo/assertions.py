"""Reads one assertion, from an `assert` list or from the cell of an `__expected` column."""

import csv
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from harness.common.errors import ConfigError, Where
from harness.common.files import read_text
from harness.common.json_data import as_text
from harness.common.yaml_files import load_data, locate, parse_data, plain
from harness.config.places import Places, is_link
from harness.config.scripts import Script, Unsupported, inline_javascript, inline_python, names_a_script, script_in
from harness.config.templates.as_written import as_printed, filled_in

SET = "assert-set"
LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
SCHEMAS = ("is-json", "contains-json")
CODE = ("javascript", "python")
_TEXTS = ("equals", "contains", "icontains", "starts-with", "regex", "levenshtein", "finish-reason", "llm-rubric")
_LIMITS = ("latency", "cost")
_NEED_NO_VALUE = (*SCHEMAS, *_LIMITS, "is-xml", "contains-xml", "is-valid-openai-tools-call", SET)
KINDS = (*_TEXTS, *LISTS, *CODE, "similar", "word-count", "tool-call-f1", *_NEED_NO_VALUE)
"""These can be applied."""
_OTHER_KINDS = re.compile(
    r"(?:is|contains|context|model-graded|rouge|trace|conversation)-[\w-]+|\w+-rubric|answer-relevance|moderation"
    r"|guardrails|perplexity(?:-score)?|bleu|gleu|meteor|classifier|factuality|g-eval|pi|ruby|webhook|skill-used"
)
_CELL = re.compile(
    r"(?P<not>not-)?(?P<kind>[a-z][a-z0-9-]*)(?:\((?P<threshold>\d+(?:\.\d+)?)\))?(?::(?P<value>.*))?", re.S
)
_SHORT_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
_THRESHOLDS_OF_CELLS = {"similar": 0.8, "levenshtein": 0.75, "latency": 0.75, "cost": 0.75}
_KEYS = {"type", "value", "threshold", "weight", "metric", "transform", "config", "provider", "assert", "description"}


@dataclass(frozen=True)
class Assertion:
    kind: str
    where: Where
    negated: bool = False
    value: Any = None
    script: Script | None = None  # the code to run, or for any other kind the code that gives the value
    threshold: float | None = None
    weight: float = 1
    metric: str = ""
    transform: Script | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    parts: tuple["Assertion", ...] = ()  # of a set
    grader: Any = None  # the provider that it names, which only `init` reads

    def every(self) -> Iterator["Assertion"]:
        yield self
        for part in self.parts:
            yield from part.every()


class AssertionReader:
    """Reads the assertions of one test case, and notes what it read on the way."""

    def __init__(self, places: Places, folder: Path, values: Mapping[str, Any]) -> None:
        self._places, self._folder, self._values = places, folder, values
        self.grader: Any = None  # the provider of its judged assertions, unless they name their own
        self.linked: set[Path] = set()  # the files that gave a value

    def read(self, written: Any, where: Where, parts: tuple[Assertion, ...] = ()) -> Assertion:
        """Raises Unsupported if it cannot be applied, and ConfigError if it is wrong."""
        if not isinstance(written, dict) or not isinstance(written.get("type"), str):
            raise ConfigError(where, 'an assertion needs a "type", as in {type: contains, value: Hello}.')
        kind = str(written["type"]).removeprefix("not-").removesuffix(":cosine")
        if kind not in KINDS:
            raise Unsupported(where, f'the kind of assertion "{kind}" is not supported.', kind)
        if others := [key for key in written if key not in _KEYS and written[key]]:
            raise Unsupported(
                locate(written, others[0]) if hasattr(written, "places") else where,
                f'"{others[0]}" is not supported in an assertion.',
                others[0],
            )
        if kind == SET and (not parts or written["type"] != SET):
            raise ConfigError(
                where, f"a set is written as {{type: {SET}, assert: [...]}}, with its assertions in that list."
            )
        if not isinstance(written.get("config") or {}, dict):
            raise ConfigError(where, 'the "config" of an assertion must be a mapping.')
        value, script = self._value(kind, written.get("value"), where)
        threshold, weight = number_in(written, "threshold", where), number_in(written, "weight", where)
        if kind in _LIMITS and threshold is None:
            raise ConfigError(where, f'"{kind}" needs a "threshold". Add it.')
        return Assertion(
            kind=kind,
            where=where,
            negated=written["type"].startswith("not-"),
            value=value,
            script=script,
            threshold=threshold,
            weight=1 if weight is None else weight,
            metric=filled_in(as_printed(written.get("metric")), self._values, where),
            transform=self.transform(written.get("transform"), where),
            config=plain(written.get("config") or {}),
            parts=parts,
            grader=written.get("provider") or self.grader,
        )

    def transform(self, code: Any, where: Where, parameter: str = "output") -> Script | None:
        if not code:
            return None
        if is_link(code):
            return script_in(code, self._places, self._folder, where, "get_transform")
        return inline_javascript(str(code), (parameter, "context"), where)

    def _value(self, kind: str, written: Any, where: Where) -> tuple[Any, Script | None]:
        if is_link(written) and names_a_script(written):
            return str(written), script_in(written, self._places, self._folder, where, "get_assert")
        if kind in LISTS and isinstance(written, str) and not is_link(written):
            value: Any = items_in(self._filled(written, where))
        elif isinstance(written, list):
            items = [self._filled(each, where) for each in written]
            value = [one for each in items for one in (each if kind in LISTS and isinstance(each, list) else [each])]
        else:
            value = self._filled(written, where)
        if kind in SCHEMAS and isinstance(value, str):
            value = plain(parse_data(value, where.file)) if value.strip() else None
        if kind in SCHEMAS and not isinstance(value, dict | None):
            raise ConfigError(where, f'what follows "{kind}" must be a JSON Schema.')
        if kind in (*LISTS, "tool-call-f1") and not isinstance(value, str | list | None):
            raise ConfigError(where, f'"{kind}" takes a list, such as [a, b].')
        if kind.endswith("-xml") and isinstance(value, dict):
            value = value.get("requiredElements", 0)
        if kind.endswith("-xml") and not isinstance(value, str | list | None):
            raise ConfigError(where, f'"{kind}" takes {{requiredElements: [a.b]}}, or no value.')
        is_empty = value in (None, "", []) or (kind in LISTS and isinstance(value, list) and "" in value)
        if is_empty and kind not in _NEED_NO_VALUE and not (kind == "equals" and value is not None):
            raise ConfigError(where, f'"{kind}" has nothing to look for. Fill it in, or remove the assertion.')
        if kind == "javascript":
            return str(value), inline_javascript(str(value), ("output", "context"), where)
        if kind == "python":
            return str(value), inline_python(str(value), where)
        return value, None

    def _filled(self, written: Any, where: Where) -> Any:
        if not is_link(written):
            return filled_in(written, self._values, where) if isinstance(written, str) else plain(written)
        path = self._places.linked(self._folder, written, where)
        value = plain(load_data(path)) if path.suffix in (".json", ".yaml", ".yml") else read_text(path).strip()
        self.linked.add(path)
        return value


def number_in(written: Mapping[str, Any], key: str, where: Where) -> float | None:
    if written.get(key) in (None, ""):
        return None
    try:
        return float(written[key])
    except (TypeError, ValueError):
        raise ConfigError(where, f'"{key}" is {as_text(written[key])[:40]}. Give a number.') from None


def items_in(text: str) -> list[str]:
    """Splits a list at its commas, except for those inside quotes."""
    cells = next(csv.reader([text.replace("\n", " ").replace('\\"', '""')], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]


def from_cell(text: str, where: Where) -> dict[str, Any]:
    """Returns the assertion that a cell stands for, as an `assert` list would have it."""
    if is_link(text) and names_a_script(text):
        return {"type": "python" if ".py" in text else "javascript", "value": text}
    cell = _CELL.fullmatch(text)
    kind, value = (_SHORT_NAMES.get(cell["kind"], cell["kind"]), cell["value"]) if cell else ("", None)
    is_known = kind in KINDS or _OTHER_KINDS.fullmatch(kind)
    if cell and value is not None and not is_known and (near := get_close_matches(kind, KINDS, 1, 0.8)):
        hint = f'Did you mean "{near[0]}"? For a plain text, put "equals:" before it.'
        raise ConfigError(where, f'the kind of assertion "{kind}" is not supported. {hint}')
    is_a_word = cell and value is None and not cell["threshold"] and "-" not in kind and kind != "moderation"
    if not (cell and is_known) or is_a_word:
        return {"type": "equals", "value": text}
    return {
        "type": f"{cell['not'] or ''}{kind}",
        "value": items_in(value or "") if kind in LISTS else (value or "").strip(),
        "threshold": cell["threshold"] or _THRESHOLDS_OF_CELLS.get(kind),
    }
