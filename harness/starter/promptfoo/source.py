"""Reads the configuration of a suite, and keeps the list of what is not brought over."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.common.errors import ConfigError, Where
from harness.common.files import shown
from harness.common.json_data import digest
from harness.common.yaml_files import Map, Seq, load_data, locate, plain
from harness.config.places import FILE_URL, Places, is_link
from harness.config.schema import as_list
from harness.types import Notice

DATA = (".json", ".yaml", ".yml")


class Source:
    def __init__(self, root: Path, path: Path) -> None:
        """`root` is the folder of the new project."""
        if path.suffix.lower() not in DATA:
            raise ConfigError(
                Where(shown(path)), "only a configuration in YAML or JSON can be read, since none is run."
            )
        config = load_data(path)
        if not isinstance(config, Map) or not config.get("prompts"):
            raise ConfigError(Where(shown(path), 1), 'this is no suite of promptfoo, which has "prompts" and "tests".')
        self.root, self.folder = root, path.absolute().parent
        self.copied_from = {path.name: digest(plain(config))}
        self.config: Map = _without_references(config, config, 0)
        around = [Path.cwd()] if Path.cwd() in self.folder.parents else []
        self.places = Places(root.absolute(), (self.folder, *around, *self._named_folders(config)))
        self.lost: dict[tuple[Where, str], None] = {}
        self.notes: list[Notice] = []

    def report(self, where: Where, problem: str) -> None:
        self.lost[where, problem] = None

    def with_files(self, data: Any, where: Where) -> Any:
        """Returns settings with the content of each JSON or YAML file that they link to."""
        if isinstance(data, dict):
            loaded = {str(key): self.with_files(value, where) for key, value in data.items()}
            return {key: value for key, value in loaded.items() if value is not None or data[key] is None}
        if isinstance(data, list):
            return [self.with_files(each, where) for each in data]
        if is_link(data) and Path(data).suffix in DATA:
            return self.with_files(load_data(self.places.linked(self.folder, data, where)), where)
        if is_link(data):
            self.report(where, f'a setting cannot come from "{data}".')
            return None
        return plain(data)

    def _named_folders(self, data: Any) -> Iterator[Path]:
        if isinstance(data, dict | list):
            for item in data.values() if isinstance(data, dict) else data:
                yield from self._named_folders(item)
        elif is_link(data) and "*" not in (name := Path(data.removeprefix(FILE_URL)).parent).name:
            yield self.folder / name


def entries(holder: Map, key: str) -> Iterator[tuple[Any, Where]]:
    value = holder.get(key) or []
    for index, entry in enumerate(as_list(value)):
        yield entry, locate(holder, key, index) if isinstance(value, list) else locate(holder, key)


def _without_references(data: Any, top: Map, depth: int) -> Any:
    """Returns the data with each $ref into the same file replaced by what it refers to."""
    if isinstance(data, Map) and str(reference := data.get("$ref")).startswith("#/") and depth < 20:
        target: Any = top
        for key in str(reference)[2:].split("/"):
            target = target.get(key) if isinstance(target, dict) else None
        if target is not None and not str(reference).startswith(("#/$defs", "#/definitions")):  # as in a JSON Schema
            return _without_references(target, top, depth + 1)
    for key in data.places if isinstance(data, Map | Seq) else ():
        data[key] = _without_references(data[key], top, depth)
    return data
