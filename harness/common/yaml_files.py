"""Reads a YAML file into data that remembers where each part was written, and writes YAML for people to read."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from harness.common.errors import ConfigError, Where
from harness.common.files import read_text, shown

NOWHERE = Where("(built in)")


class Text(str):
    where: Where


class Seq(list[Any]):
    def __init__(self, where: Where) -> None:
        self.where = where
        self.places: dict[Any, Where] = {}


class Map(dict[Any, Any]):
    def __init__(self, where: Where) -> None:
        self.where = where
        self.places: dict[Any, Where] = {}
        self.files: frozenset[Path] = frozenset()  # others that were read to make it

    def put(self, key: Any, value: Any, where: Where) -> None:
        self[key] = value
        self.places[key] = where


def text_at(text: str, where: Where) -> Text:
    located = Text(text)
    located.where = where
    return located


def located(data: Any, where: Where) -> Any:
    """Returns data that was built in memory as if it had been written at this place."""
    if isinstance(data, Mapping):
        mapping = Map(where)
        for key, value in data.items():
            mapping.put(located(key, where), located(value, where), where)
        return mapping
    if isinstance(data, list):
        items = Seq(where)
        items.extend(located(item, where) for item in data)
        items.places = dict.fromkeys(range(len(data)), where)
        return items
    return text_at(data, where) if isinstance(data, str) else data


def plain(data: Any) -> Any:
    """Returns the data without its source locations."""
    if isinstance(data, dict):
        return {plain(key): plain(value) for key, value in data.items()}
    if isinstance(data, list):
        return [plain(item) for item in data]
    return str(data) if isinstance(data, Text) else data


def merge(base: Map, patch: Map) -> Map:
    """Returns the base with the patch applied. Mappings merge key by key, and anything else is replaced."""
    merged = Map(base.where)
    merged.files = base.files | patch.files
    for source in (base, patch):
        for key, value in source.items():
            both = isinstance(value, Map) and isinstance(merged.get(key), Map)
            merged.put(key, merge(merged[key], value) if both else value, source.places[key])
    return merged


def locate(data: Any, *path: str | int) -> Where:
    where: Where = getattr(data, "where", NOWHERE)
    for key in path:
        if not isinstance(data, Map | Seq) or key not in data.places:
            break
        where, data = data.places[key], data[key]  # type: ignore[index]
    return where


MAX_DEPTH = 60
MAX_NODES = 1_000_000
SAFE_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # libyaml, where PyYAML was built with it

_SCALARS: dict[str, tuple[str, Any]] = {
    "null": (r"~|null|Null|NULL|", lambda _: None),
    "bool": (r"true|True|TRUE|false|False|FALSE", lambda text: text.lower() == "true"),
    "int": (r"[-+]?(0|[1-9][0-9]{0,99})", int),
    "float": (r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?", float),
    "merge": (r"<<", str),
}
_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Types only JSON's scalars, so that `no`, `on`, `11:42`, `007` and dates stay text."""

    yaml_implicit_resolvers = {
        None: [(_TAG + name, re.compile(f"(?:{pattern})$")) for name, (pattern, _) in _SCALARS.items()]
    }


class _QuickLoader(SAFE_LOADER):  # type: ignore[misc, valid-type]
    yaml_implicit_resolvers = _Loader.yaml_implicit_resolvers


def _compose(text: str) -> Any:
    try:
        return yaml.compose(text, _QuickLoader)
    except yaml.YAMLError:  # libyaml refuses `{a:, b:}`, which is in users' files, and its errors say less
        return yaml.compose(text, _Loader)


def load_yaml(path: Path) -> Map:
    data = parse_yaml(read_text(path), shown(path))
    if not isinstance(data, Map):
        raise ConfigError(Where(shown(path), 1), 'this file must be a mapping, with lines such as "key: value".')
    return data


def load_data(path: Path) -> Any:
    """Returns the data of any shape in a JSON or YAML file."""
    return parse_data(read_text(path), shown(path))


def parse_data(text: str, file: str) -> Any:
    """JSON is read as YAML, which keeps its lines. Only a tab or an escaped emoji needs the parser of JSON."""
    try:
        return parse_yaml(text, file)
    except ConfigError as error:
        try:
            return located(json.loads(text), Where(file))
        except (ValueError, RecursionError):
            raise error from None


def parse_yaml(text: str, file: str) -> Any:
    try:
        node = _compose(text)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(file, text, error) from None
    except yaml.reader.ReaderError as error:
        where = Where(file, text.count("\n", 0, error.position) + 1)
        raise ConfigError(where, "this line holds a control character. Remove it.") from None
    except RecursionError:
        raise ConfigError(Where(file), f"this file nests deeper than {MAX_DEPTH} levels. Flatten it.") from None
    return _Builder(file).build(node, 0) if node else Map(Where(file, 1))


def _syntax_error(file: str, text: str, error: yaml.MarkedYAMLError) -> ConfigError:
    unclosed = "flow" in (error.context or "") or "scanning a" in (error.context or "")
    mark = (error.context_mark if unclosed else error.problem_mark) or error.problem_mark
    number = mark.line + 1 if mark else 1
    line = [*text.split("\n"), ""][number - 1]
    if "\t" in line:
        hint = "Indent with spaces, not tabs."
    elif "\xa0" in "".join(text.split("\n")[max(0, number - 2) : number]):
        hint = "Replace the no-break space here, or on the line above, with a plain one."
    elif re.search(r""": +("[^"]*"|'[^']*') +[^ #,}\]]""", line):
        hint = "A value that starts with a quote must end with it. Put brackets around the expression."
    elif "flow" in (error.context or "") and "{{" not in line and re.search(r"[(|]", line):
        hint = "Inside { } or [ ], put quotes around an expression."
    else:
        hint = (
            'Check the indentation, close every bracket and quote, and quote text that holds ": " or starts with "{".'
        )
    return ConfigError(Where(file, number), f"this is not valid YAML ({error.problem}). {hint}")


class _Builder:
    def __init__(self, file: str) -> None:
        self.file = file
        self.sizes: dict[int, int] = {}

    def place(self, node: yaml.Node) -> Where:
        return Where(self.file, node.start_mark.line + 1)

    def size(self, node: yaml.Node, depth: int) -> int:
        """Counts the values that a node stands for, without expanding its aliases."""
        if depth > MAX_DEPTH:
            raise ConfigError(self.place(node), f"this nests deeper than {MAX_DEPTH} levels. Flatten it.")
        if id(node) not in self.sizes:
            parts = [value for _, value in node.value] if isinstance(node, yaml.MappingNode) else node.value
            self.sizes[id(node)] = (
                1 + sum(self.size(part, depth + 1) for part in parts if isinstance(part, yaml.Node))
                if isinstance(parts, list)
                else 1
            )
        return self.sizes[id(node)]

    def build(self, node: yaml.Node, depth: int) -> Any:
        where = self.place(node)
        if self.size(node, depth) > MAX_NODES:
            raise ConfigError(where, f"aliases expand this file past {MAX_NODES:,} values. Use fewer.")
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, depth)
        if isinstance(node, yaml.SequenceNode):
            items = Seq(where)
            for index, item in enumerate(node.value):
                items.append(self.build(item, depth + 1))
                items.places[index] = self.place(item)
            return items
        return self.scalar(node, where)

    def scalar(self, node: Any, where: Where) -> Any:
        kind = node.tag.removeprefix(_TAG)
        if kind == "str":
            if re.search("[\ud800-\udfff]", node.value):
                raise ConfigError(
                    where, r"this text holds a surrogate escape. Write the character itself, or \U0001F600."
                )
            return text_at(node.value, where.below(1) if node.style in ("|", ">") else where)
        if kind not in _SCALARS or not re.fullmatch(_SCALARS[kind][0], node.value):
            raise ConfigError(where, f'the tag "{node.tag}" is not supported. Quote text that starts with "!".')
        return _SCALARS[kind][1](node.value)

    def mapping(self, node: yaml.MappingNode, depth: int) -> Map:
        own, inherited = Map(self.place(node)), []
        for key_node, value_node in node.value:
            where = self.place(key_node)
            if not isinstance(key_node, yaml.ScalarNode):
                raise ConfigError(where, 'a value that starts with "{{" needs quotes around it.')
            value = self.build(value_node, depth + 1)
            if key_node.tag == _TAG + "merge":
                inherited += value if isinstance(value, Seq) else [value]
                continue
            key = int(key_node.value) if key_node.tag == _TAG + "int" else text_at(key_node.value, where)
            if key in own:
                raise ConfigError(where, f'the key "{key}" is already on line {own.places[key].line}. Keep one.')
            own.put(key, value, where)
        for parent in inherited:
            if not isinstance(parent, Map):
                raise ConfigError(own.where, '"<<" takes a mapping, such as *name.')
            for key, value in parent.items():
                if key not in own:
                    own.put(key, value, parent.places[key])
        return own


class _ReadableDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        # The loader takes 1e5 for a number, which PyYAML would not quote.
        style = "|" if "\n" in text else "'" if re.fullmatch(r"[-+.\deE]+", text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_ReadableDumper.add_representer(str, _ReadableDumper.represent_text)


def as_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_ReadableDumper, sort_keys=False, allow_unicode=True, width=110)
