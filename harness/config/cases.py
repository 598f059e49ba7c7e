"""Reads a scenario's dataset: its rows, the files and images that they link to, and their own assertions."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import ConfigError, ErrorCollector, Where
from harness.common.files import read_text
from harness.common.json_data import as_text, digest, load_json
from harness.common.tables import WORKBOOKS, Cell, Entry, as_number, column_key, read_rows
from harness.common.yaml_files import Seq, load_data, locate, plain
from harness.config.images import DATA_URL, IMAGE_ENDINGS, CaseImage, image_from, image_in
from harness.config.places import FILE_URL, Places, files_matching, is_link
from harness.config.promptfoo import tests
from harness.config.promptfoo.assertions import AssertionReader
from harness.config.promptfoo.tests import Checks, Graded, SuiteSettings, Test
from harness.config.schema import as_list, as_name
from harness.config.scripts import Threw, Unsupported, names_a_script
from harness.config.templates.as_written import as_printed, to_compact_json

_YAML = (".yaml", ".yml")
_OTHER_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_MOST_NESTING = 5


class Columns(NamedTuple):
    """Describes the columns that a scenario expects its table to have."""

    defaults: dict[str, Any] = {}
    read: Collection[str] = ()  # the names that its templates and expressions read
    words: Collection[str] = ()  # every word in it, for how a header is spelt
    tested: Collection[str] = ()  # every word outside its task


@dataclass(frozen=True)
class Case:
    name: str  # its `id`, or else its number
    key: str  # its `id`, or else a digest of its cells, which stays the same when the row moves
    row: Entry
    assertions: Mapping[str, Graded] = field(default_factory=dict)
    images: Mapping[str, CaseImage] = field(default_factory=dict)
    digests: Mapping[str, str] = field(default_factory=dict)  # of the parts of its test that are in no cell
    lost: Sequence[Unsupported] = ()  # what its test asks for, and the harness cannot do


class Dataset:
    def __init__(
        self,
        places: Places,
        folder: Path,
        columns: Columns,
        suite: SuiteSettings | None = None,
        *,
        runs_code: bool = True,
    ) -> None:
        """`folder` is the one from which its tables are named. `suite` is there if it came from promptfoo."""
        self._places, self._folder, self._columns, self._suite = places, folder, columns, suite
        self._runs_code = runs_code
        self._suite_folder = Path(os.path.normpath(folder / suite.folder)) if suite else None
        if suite and self._suite_folder:
            suite.require_no_drift(self._suite_folder)
        self._spelling = {column_key(name): name for name in (*columns.words, *columns.read, *columns.defaults)}
        self._linked: dict[Path, str | CaseImage] = {}
        self._links: dict[tuple[str, str, Path], int] = Counter()  # how many cases have each column, link and file
        self._in_assertions: set[str] = set()  # every word of them
        self.prompt_files: set[Path] = set()  # those that every case links to, as to a system prompt
        self.files: set[Path] = set()  # the tables, and all that they link to

    def cases(self, source: Any, where: Where) -> list[Case]:
        if not isinstance(source, str | list):
            hint = 'or a list such as "- {id: a, city: Oslo}"'
            raise ConfigError(where, f'"cases" is the name of a CSV, JSONL, YAML or xlsx file, {hint}.')
        cases, copies, errors = list[Case](), Counter[str](), ErrorCollector()
        places: dict[str, Where] = {}
        for number, (test, folder) in enumerate(self._every_test(source, where), 1):
            has_id = not self._suite and test.values.get("id", "") != ""
            name = key = unicodedata.normalize("NFC", str(as_name(test.values["id"] if has_id else number)))
            if name.casefold() in places:
                problem = f'the id "{name}" is already used at {places[name.casefold()]}.'
                raise ConfigError(test.where, f"{problem} Rename one.")
            if not has_id:
                inputs = (item for item in test.values.items() if not tests.is_expectation(item[0]))
                content = digest(sorted((column, as_text(value)) for column, value in inputs))
                copies[content] += 1
                key = f"#{content}" if copies[content] == 1 else f"#{content}-{copies[content]}"
            places[name.casefold()] = test.where
            with errors.collecting():
                cases.append(self._case(name, key, test, folder))
        errors.raise_any()
        if not cases:
            raise ConfigError(where, "there are no cases. Add a header and a row, or remove this line.")
        return self._with_prompt_files(cases)

    def _with_prompt_files(self, cases: list[Case]) -> list[Case]:
        """An edit of such a file is a change of the agent, and leaves the tests as they are unless they read it too."""
        shared = [link for link, count in self._links.items() if count == len(cases) > 1]
        self.prompt_files = {path for *_, path in shared}
        tested = self._in_assertions.union(self._columns.tested)
        digests = {column: digest(link) for column, link, _ in shared if column not in tested}
        return [replace(case, digests={**case.digests, **digests}) for case in cases] if digests else cases

    def _every_test(self, source: Any, where: Where) -> Iterator[tuple[Test, Path]]:
        """Yields each test, with the folder from which its links start."""
        default = self._default_test()
        for (cells, at), own_folder in self._rows(source, where, self._folder, 0):
            folder = self._suite_folder or own_folder
            is_text = any(isinstance(cell, Cell) for cell in cells.values())
            if not is_text and (self._suite or tests.is_record(cells)):
                test = self._noting_links(cells, at, folder, own_folder)
            else:
                test = tests.from_row(self._values(cells, at), at, self._columns.read)
            test = tests.with_defaults(test, default) if default else test
            for each in tests.expanded(test, folder) if self._suite or test.is_record else [test]:
                yield each, folder

    def _default_test(self) -> Test | None:
        if not (self._suite and self._suite_folder and (written := self._suite.defaultTest)):
            return None
        where = self._suite.at("defaultTest")
        if isinstance(written, str):
            self.files.add(path := self._places.linked(self._suite_folder, written, where))
            written = load_data(path)
        if not isinstance(written, dict):
            raise ConfigError(where, '"defaultTest" must be a mapping, with keys such as "vars" and "assert".')
        return self._noting_links(written, where, self._suite_folder, self._suite_folder)

    def _noting_links(self, row: Mapping[str, Any], where: Where, *folders: Path) -> Test:
        """A file of variables is looked for beside its test first."""
        links = [str(row[key]).removeprefix(FILE_URL) for key in ("vars", "assert") if isinstance(row.get(key), str)]
        folder = folders[1] if links and (folders[1] / links[0]).exists() else folders[0]
        test = tests.from_record(row, where, self._places, folder, is_suite=bool(self._suite))
        self.files |= {Path(os.path.normpath(folder / name)) for name in links}
        return test

    def _rows(self, source: Any, where: Where, folder: Path, depth: int) -> Iterator[tuple[Entry, Path]]:
        if depth > _MOST_NESTING:
            raise ConfigError(where, "these files of cases name one another without end. Remove this one.")
        for index, item in enumerate(as_list(source)):
            at = locate(source, index) if isinstance(source, Seq) else where
            if isinstance(item, dict) and not (self._suite and "path" in item):
                yield Entry(item, at), folder
                continue
            if not isinstance(item, str) or names_a_script(item) or re.match(r"(?!file:)[\w-]+://", item):
                raise ConfigError(at, "cases cannot come from code or from a URL. Save them in a table, and name that.")
            start = self._suite_folder if self._suite_folder and is_link(item) and not depth else folder
            name, _, sheet = item.removeprefix(FILE_URL).rpartition("#")
            if not name.lower().endswith(WORKBOOKS):
                name, sheet = item.removeprefix(FILE_URL), ""
            for path in (self._places.file(start, each, at) for each in files_matching(start, name) or [name]):
                self.files.add(path)
                if path.suffix.lower() in _YAML:
                    data = load_data(path)
                    yield from self._rows(data or [], locate(data), path.parent, depth + 1)
                else:
                    expected = [*self._columns.defaults, *self._columns.read]
                    yield from ((row, path.parent) for row in read_rows(path, expected, sheet))

    def _values(self, cells: Mapping[Any, Any], where: Where) -> dict[str, Any]:
        if self._suite:  # where a header is a variable's name, letter for letter
            return {name: str(cell) for name, cell in cells.items()}
        defaults, spelling = self._columns.defaults, self._spelling
        named = {spelling.get(column_key(key), column_key(key)): plain(value) for key, value in cells.items()}
        return {key: _typed(value, defaults.get(key), key, where) for key, value in named.items()}

    def _case(self, name: str, key: str, test: Test, folder: Path) -> Case:
        values, images = self._columns.defaults | test.values, dict[str, CaseImage]()
        reader = AssertionReader(self._places, folder, context := dict[str, Any]())
        unsupported = list(test.unsupported)
        try:
            values |= self._transformed(test, values, reader)
        except Unsupported as error:
            unsupported.append(error)
        self._in_assertions.update(re.findall(r"\w+", str([each.data for each in test.written])))
        for column, value in values.items():
            if is_link(value) and not column.startswith("__") and not value.lower().endswith(IMAGE_ENDINGS):
                self._links[column, value, Path(os.path.normpath(folder / value.removeprefix(FILE_URL)))] += 1
            try:
                values[column] = value if column.startswith("__") else self._loaded(value, folder, test.where, images)
            except Unsupported as error:
                unsupported.append(error)
        if self._suite:
            values = _referring_to_each_other(values)
        context |= {**values, "vars": values}
        if not (test.written or unsupported):
            return Case(name, key, Entry(values, test.where), images=images)
        checks = Checks(replace(test, unsupported=unsupported), reader, self._suite)
        self.files |= reader.linked
        return Case(name, key, Entry(values, test.where), checks.graded, images, checks.digests, checks.lost)

    def _transformed(self, test: Test, values: dict[str, Any], reader: AssertionReader) -> dict[str, Any]:
        code = test.options.get("transformVars")
        where = getattr(code, "where", test.where)
        if not (script := reader.transform(code, where, "vars")):
            return {}
        if any(path.suffix == ".py" for path in script.files):  # a gate loads the tests of its base, and runs no Python
            raise Unsupported(where, '"transformVars" is supported in JavaScript only.', "transformVars")
        self.files.update(script.files)
        try:
            result = script(values, {"prompt": {}}) if self._runs_code else {}
        except Threw as error:
            raise ConfigError(where, f"for the test at {test.where}, this raised {error}. Correct it.") from None
        if not isinstance(result, dict):
            raise ConfigError(where, '"transformVars" must return an object of variables.')
        return result

    def _loaded(self, value: Any, folder: Path, where: Where, images: dict[str, CaseImage]) -> Any:
        """Returns the text of a linked file, or the placeholder of an image, which is added to `images`."""
        if isinstance(value, list):
            return [self._loaded(each, folder, where, images) for each in value]
        if is_link(value):
            if self._suite and names_a_script(value):
                raise Unsupported(where, f'a variable cannot come from code, as "{value}" does.', "computed-variables")
            self.files.add(path := self._places.linked(folder, value, where))
            if path not in self._linked:
                self._linked[path] = self._content(path, where)
            value = self._linked[path]
        elif isinstance(value, str) and value.startswith("data:") and DATA_URL.fullmatch(value):
            value = image_from(partial(str, value), where)
        if isinstance(value, CaseImage):
            images[value.id] = value
            return value.placeholder
        return value

    def _content(self, path: Path, where: Where) -> str | CaseImage:
        ending = path.suffix.lower()
        if ending in IMAGE_ENDINGS and (ending != ".svg" or self._suite):
            return image_in(path, where)
        if ending in (".pdf", ".mp3", ".wav", ".mp4", ".m4a", ".docx"):
            raise Unsupported(where, f"a case takes text and images, and {path.name} is neither.", ending[1:])
        if self._suite and ending in _YAML:
            return to_compact_json(plain(load_data(path)))
        return read_text(path).strip()


def _referring_to_each_other(values: dict[str, Any]) -> dict[str, Any]:
    """In promptfoo, a variable loses its last line break, and may hold another in braces."""
    values = {name: value.removesuffix("\n") if isinstance(value, str) else value for name, value in values.items()}

    def filled(value: str, depth: int) -> str:
        def other(found: re.Match[str]) -> str:
            return filled(as_printed(values[found[1]]), depth + 1) if found[1] in values else found[0]

        return _OTHER_VARIABLE.sub(other, value, count=100) if depth < 3 else value

    return {
        name: filled(value, 0) if isinstance(value, str) and not name.startswith("__") else value
        for name, value in values.items()
    }


def _typed(value: Any, default: Any, name: str, where: Where) -> Any:
    """A CSV cell is text, unless its default under `vars` is a number, a boolean, a list or a mapping."""
    if not isinstance(value, Cell):
        return value
    if not value and default is not None:
        return default
    if isinstance(default, list | dict):
        return _structured(value, type(default), name, where)
    if not isinstance(default, int | float):
        return str(value)
    number = as_number(value, name, where)
    return default if number is None else bool(number) if isinstance(default, bool) else number


def _structured(text: str, kind: type, name: str, where: Where) -> Any:
    with suppress(ValueError, RecursionError):
        if isinstance(data := load_json(str(text)), kind):
            return data
    wanted = 'a list, such as ["a", "b"]' if kind is list else 'a mapping, such as {"a": 1}'
    raise ConfigError(where, f'"{name}" is {text[:40]}, and its default under "vars" asks for JSON. Write {wanted}.')
