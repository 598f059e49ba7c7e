"""The classes of a labelled dataset, and which of them an answer names."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from harness.common.errors import ConfigError
from harness.common.json_data import as_text
from harness.common.tables import Entry
from harness.config.templates.compiled import Expression

LABEL = "label"
"""This is the name of the check that a `label` column makes."""


def class_key(value: Any) -> str:
    """Returns a class without its case, its outer spaces and a final full stop."""
    text = unicodedata.normalize("NFC", as_text(value)).strip()
    return (text[:-1].rstrip() if len(text) > 1 and text[-1] in ".\u3002" else text).casefold()


@dataclass(frozen=True)
class Classes:
    spellings: dict[str, str]  # as the table first has each, by its key

    @classmethod
    def of(cls, rows: Iterable[Entry], column: str) -> "Classes":
        spellings: dict[str, str] = {}
        for cells, where in rows:
            value = cells.get(column)
            if value is None or isinstance(value, list | dict) or not class_key(value):
                raise ConfigError(where, f'"{column}" must hold this case\'s one class. Fill it in, or remove the row.')
            spellings.setdefault(class_key(value), as_text(value).strip())
        return cls(spellings)

    def named_by(self, answer: Any) -> str:
        """Returns the class, or an empty text if the answer is none of them."""
        return self.spellings.get(class_key(answer), "")


class Labelled(NamedTuple):
    classes: Classes
    right: Any
    predicted: Expression | None
