"""Data from a user's file that remembers where each part was written."""

from typing import Any

from harness.core.errors import Where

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

    def put(self, key: Any, value: Any, where: Where) -> None:
        self[key] = value
        self.places[key] = where


def text_at(text: str, where: Where) -> Text:
    located = Text(text)
    located.where = where
    return located


def plain(data: Any) -> Any:
    """The same data without its places."""
    if isinstance(data, dict):
        return {plain(key): plain(value) for key, value in data.items()}
    if isinstance(data, list):
        return [plain(item) for item in data]
    return str(data) if isinstance(data, Text) else data


def merge(base: Map, patch: Map) -> Map:
    """Mappings merge key by key. Anything else in the patch replaces what was there."""
    merged = Map(base.where)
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
