"""Reads a row of a table, or a test of promptfoo, as variables and assertions."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count, product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import ConfigError, MissingFile, Where
from harness.common.json_data import as_text, digest
from harness.common.yaml_files import load_data, locate, plain
from harness.config.places import FILE_URL, Places, files_matching, is_link
from harness.config.promptfoo.assertions import SET, Assertion, AssertionReader, from_cell, number_in
from harness.config.schema import Name, Names, Spec
from harness.config.scripts import Script, Unsupported
from harness.config.written_prompt import PREFIX, SUFFIX

METADATA, DESCRIPTION, TOTAL = "__metadata:", "__description", "assertions"
MOST_COMBINATIONS = 100_000
_EXPECTED = "__expected"
_KEYS = {"description", "vars", "assert", "options", "threshold", "metadata"}
_UNSUPPORTED_KEYS = ("provider", "providers", "prompts", "providerOutput", "assertScoringFunction")
_OPTIONS = {
    *("transform", "postprocess", "transformVars", "prefix", "suffix", "provider"),
    *("disableDefaultAsserts", "disableVarExpansion", "disableConversationVar", "runSerially"),
}
_THRESHOLD_OF_ONE = re.compile(r"__config:__expected(\d*):threshold")


class SuiteSettings(Spec):
    """Holds what a promptfoo suite says of all its tests."""

    noun = '"promptfoo"'
    folder: str = "."
    defaultTest: Any = None
    transforms: dict[Name, str] = {}  # by the key of a model
    skip: Names = []
    copied_from: dict[str, Name] = {}  # a digest of the configuration, as it was when `init` copied from it

    def require_no_drift(self, folder: Path) -> None:
        """Raises if the configuration was edited, since that edit would seem to be tested, and would not be."""
        for name, was in self.copied_from.items():
            if (folder / name).is_file() and digest(plain(load_data(folder / name))) != was:
                problem = f"{name} was edited after init copied from it, and only the copies run."
                raise ConfigError(
                    self.at("copied_from"), f'{problem} Make the same edit here, and remove "copied_from".'
                )


class Written(NamedTuple):
    """Holds an assertion that has not been read yet. `name` is that of its column, if it has one."""

    data: Any
    where: Where
    name: str = ""
    is_reconfigured: bool = False  # another column sets its threshold


@dataclass(frozen=True)
class Test:
    where: Where
    values: dict[str, Any]
    written: list[Written] = field(default_factory=list)
    options: Mapping[str, Any] = field(default_factory=dict)
    threshold: float | None = None
    unsupported: list[Unsupported] = field(default_factory=list)
    is_record: bool = False  # it was written with `vars` or `assert`, and not as a row of cells


def is_record(row: Mapping[str, Any]) -> bool:
    return isinstance(row.get("assert"), list) or (
        isinstance(row.get("vars"), dict) and row.keys() <= {*_KEYS, *_UNSUPPORTED_KEYS, "id", "asserts", "assertions"}
    )


def is_expectation(column: str) -> bool:
    return column.startswith("__") and column not in (PREFIX, SUFFIX)


def from_row(cells: dict[str, Any], where: Where, read: Collection[str]) -> Test:
    """`read` holds the columns that the scenario itself uses."""
    written, unsupported = [], []
    special = {name: as_text(cell).strip() for name, cell in cells.items() if name[:1] == "_" and cell is not None}
    for column, text in special.items():
        if column.startswith(_EXPECTED[1:]) and column not in read:
            raise ConfigError(where, f'the column "{column}" has one underscore. To check it, call it "_{column}".')
        if text and column.startswith(_EXPECTED):
            written.append(Written(from_cell(text, where) | {"metric": special.get("__metric")}, where, column[2:]))
        elif text and column.casefold() == "__provideroutput":
            unsupported.append(Unsupported(where, f'the column "{column}" is not supported.', "providerOutput"))
    for column in (column for column, text in special.items() if text and column.startswith("__config")):
        found = _THRESHOLD_OF_ONE.fullmatch(column)
        if not found or not 0 < int(found[1] or 1) <= len(written):
            raise ConfigError(where, f'the column "{column}" sets nothing. Write __config:__expected1:threshold.')
        one = written[at := int(found[1] or 1) - 1]
        written[at] = one._replace(data=one.data | {"threshold": special[column]}, is_reconfigured=True)
    return Test(where, cells, written, {}, number_in(special, "__threshold", where), unsupported)


def from_record(row: Mapping[str, Any], where: Where, places: Places, folder: Path, *, is_suite: bool) -> Test:
    def at(*path: str | int) -> Where:
        return locate(row, *path) if hasattr(row, "places") else where

    def loaded(key: str, kind: type) -> Any:
        value = row.get(key) or kind()
        if isinstance(value, str):
            value = load_data(places.linked(folder, value, at(key)))
        if not isinstance(value, kind):
            raise ConfigError(at(key), f'"{key}" must be a {"list" if kind is list else "mapping"}.')
        return value

    values = {str(key): plain(value) for key, value in row.items() if key not in (*_KEYS, *_UNSUPPORTED_KEYS)}
    strays = [key for key in values if key != "id" and (is_suite or key.startswith(("__", "assert")))]
    values |= {str(key): value for key, value in plain(loaded("vars", dict)).items()}
    values |= {f"{METADATA}{key}": value for key, value in plain(loaded("metadata", dict)).items()}
    options = loaded("options", dict)
    special = {DESCRIPTION: row.get("description"), PREFIX: options.get("prefix"), SUFFIX: options.get("suffix")}
    values |= {name: str(text) for name, text in special.items() if text}
    places_of = {key: at(key) for key in (*_UNSUPPORTED_KEYS, *strays) if row.get(key)}
    places_of |= {key: at("options", key) for key in options if key not in _OPTIONS and options[key]}
    unsupported = [Unsupported(place, f'"{key}" is not supported in a test.', key) for key, place in places_of.items()]
    written = [Written(each, at("assert", index)) for index, each in enumerate(loaded("assert", list))]
    return Test(where, values, written, options, number_in(row, "threshold", where), unsupported, is_record=True)


def with_defaults(test: Test, default: Test) -> Test:
    inherited = [] if test.options.get("disableDefaultAsserts") else default.written
    return replace(
        test,
        values=default.values | test.values,
        written=[*inherited, *test.written],
        options={**default.options, **test.options},
        threshold=default.threshold if test.threshold is None else test.threshold,
        unsupported=[*default.unsupported, *test.unsupported],
    )


def expanded(test: Test, folder: Path) -> Iterator[Test]:
    """Yields a test for each combination, where a variable is a list of texts or a pattern of files."""

    def choices(name: str, value: Any) -> list[Any]:
        if is_link(value) and "*" in value:
            found = files_matching(folder, value.removeprefix(FILE_URL))
            return [FILE_URL + each for each in found] or [value]
        is_choice = isinstance(value, list) and value and isinstance(value[0], str) and not name.startswith("__")
        return value if is_choice and not test.options.get("disableVarExpansion") else [value]

    every = [choices(name, value) for name, value in test.values.items()]
    if prod(map(len, every)) > MOST_COMBINATIONS:
        raise ConfigError(test.where, f"these lists make more than {MOST_COMBINATIONS:,} tests. Shorten them.")
    for chosen in product(*every):
        yield replace(test, values=dict(zip(test.values, chosen, strict=True)))


class Graded(NamedTuple):
    """Holds an assertion with the transforms that the answer goes through first."""

    assertion: Assertion
    by_model: Mapping[str, Script | None]
    transform: Script | None

    @property
    def scripts(self) -> list[Script]:
        own = (script for each in self.assertion.every() for script in (each.script, each.transform))
        return list(filter(None, (*self.by_model.values(), self.transform, *own)))

    @property
    def files(self) -> list[Path]:
        return [path for script in self.scripts for path in script.files]


class Checks:
    """Reads the assertions of a test as named checks. What cannot be applied goes in `lost`, unless it is skipped."""

    def __init__(self, test: Test, reader: AssertionReader, suite: SuiteSettings | None) -> None:
        self._reader, self._suite = reader, suite
        reader.grader = test.options.get("provider")
        self.lost: list[Unsupported] = []
        self.digests: dict[str, str] = {}  # of what its cells do not show
        for error in test.unsupported:
            self._lose(error)
        transform, by_model = None, {}
        with self._unless_lost("transform"):
            code = test.options.get("transform") or test.options.get("postprocess")
            transform = reader.transform(code, getattr(code, "where", test.where))
            for key, text in suite.transforms.items() if suite else ():
                by_model[key] = reader.transform(text, locate(suite and suite.source, "transforms", key))
        found: dict[str, Assertion] = {}
        # An added transform or threshold changes what each assertion means, so it must not pass for a new part.
        around = [plain(test.options.get(key)) for key in ("transform", "postprocess")]
        around += [suite and suite.transforms, test.threshold is not None and [test.threshold, len(test.written)]]
        for each in test.written:
            if assertion := self._read(each.data, each.where):
                name = _unused(str(each.name or assertion.metric or each.data["type"]), found)
                found[name] = assertion
                meaning = [plain(each.data), [part.value for part in assertion.every()], around]
                if not each.name or each.is_reconfigured or any(around) or reader.linked:  # else its cell says all
                    self.digests[f"__{each.name}" if each.name else f"the assertion {name}"] = digest(meaning)
        if found and test.threshold is not None:
            found = {TOTAL: Assertion(SET, test.where, threshold=test.threshold, parts=tuple(found.values()))}
        self.graded = {name: Graded(each, by_model, transform) for name, each in found.items()}

    def _read(self, data: Any, where: Where) -> Assertion | None:
        parts: tuple[Assertion, ...] = ()
        if isinstance(data, dict) and isinstance(inner := data.get("assert"), list) and inner:
            places = [locate(inner, at) if hasattr(inner, "places") else where for at in range(len(inner))]
            if not (parts := tuple(filter(None, map(self._read, inner, places)))):
                return None
        with self._unless_lost(str(data.get("type")) if isinstance(data, dict) else "assert"):
            return self._reader.read(data, where, parts)
        return None

    @contextmanager
    def _unless_lost(self, name: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as error:
            self._lose(error)
        except MissingFile:
            raise
        except ConfigError as error:
            if not self._suite:
                raise
            self._lose(Unsupported(error.where, error.message, name))

    def _lose(self, error: Unsupported) -> None:
        if not self._suite:
            hint = 'Write a check under "checks" in its place. For a plain text, put "equals:" before it.'
            raise ConfigError(error.where, f"{error.message} {hint}")
        if error.name not in self._suite.skip:
            self.lost.append(error)


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    names = (name if number == 1 else f"{name}_{number}" for number in count(1))
    return next(each for each in names if each not in taken)
