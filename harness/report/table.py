"""Defines a table of text, which the terminal, the page and Markdown each lay out in their own way."""

from collections.abc import Sequence
from typing import NamedTuple

from harness.report.sentences import Tone


class Words(str):
    """Marks a cell as words. Other cells after a row's first are figures. `style` is the CSS class."""

    style = "text"


class Verdict(Words):
    style = "verdict"


class Unclear(Words):
    style = "unclear"


class Link(str):
    """Marks a figure that the page links to the episodes behind it."""

    filters: dict[str, str]


def linked(figure: str | int, **filters: str) -> str:
    """A count of zero has no episodes to link to."""
    link = Link(f"{figure:,}" if isinstance(figure, int) else figure)
    link.filters = filters
    return link if figure not in (0, "0") else "0"


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    tones: Sequence[Tone] = ()
    note: str = ""
    narrower: Sequence[int] = ()  # the numbers of columns that a narrow terminal may fall back to, in order

    def numeric_columns(self) -> list[bool]:
        return list(map(self.is_numeric, range(len(self.header))))

    def is_numeric(self, column: int) -> bool:
        return column > 0 and not any(isinstance(row[column], Words) for row in self.rows)
