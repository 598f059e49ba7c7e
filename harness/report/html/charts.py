"""Draws charts as inline SVG. Their text stays text, and their colours follow the page's theme."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from harness.report.printable import printable

_COLOURS = (
    "ink",
    "muted",
    "line",
    "card",
    "accent",
    "good",
    "bad",
    "plain",
    "on_time",
    "early",
    "late",
    "overran",
    "lost",
    "unended",
    "unknown",
    "error",
    "on_light",
    "on_dark",
)
# matplotlib knows no CSS variables, so each colour is drawn as a code that is then swapped for one.
COLOUR = {name: f"#0101{index:02x}" for index, name in enumerate(_COLOURS, 1)}
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.unicode_minus": True,
    **dict.fromkeys(("text.color", "ytick.labelcolor"), COLOUR["ink"]),
    **dict.fromkeys(("axes.labelcolor", "xtick.labelcolor"), COLOUR["muted"]),
    **dict.fromkeys(("axes.edgecolor", "grid.color"), COLOUR["line"]),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    **dict.fromkeys(("xtick.major.pad", "ytick.major.pad"), 8),  # room for a dot on the axis
    **{f"axes.spines.{side}": False for side in ("top", "right", "left", "bottom")},
    "axes.axisbelow": True,
}
_WIDTH = 5.2  # inches
_LABEL_WIDTH = 26
_DARK_FILLS = ("on_time", "lost", "error", "overran")


class Chart(NamedTuple):
    title: str
    note: str
    svg: str
    legend: Sequence[tuple[str, str]] = ()  # a CSS class, and what it stands for
    sentences: Sequence[str] = ()


class Count(NamedTuple):
    """Holds a number of episodes or replies, and the filters of the page that show them."""

    number: int
    filters: Mapping[str, str]

    @property
    def url(self) -> str | None:
        return f"#{urlencode(self.filters)}" if self.number else None


class Span(NamedTuple):
    label: str
    value: float
    inner: tuple[float, float]
    outer: tuple[float, float] | None
    colour: str


def _draw(name: str, height: float, paint: Callable[[Axes], None]) -> str:
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()  # a user's own matplotlibrc must not change the page
        mpl.rcParams.update(_STYLE | {"svg.hashsalt": name})
        warnings.simplefilter("ignore")  # of glyphs that the measuring font lacks; the browser has them
        figure = Figure(figsize=(_WIDTH, height), layout="constrained")
        paint(figure.add_subplot())
        out = io.StringIO()
        figure.savefig(
            out, format="svg", transparent=True, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    svg = out.getvalue()
    svg = re.sub(r"<defs>\s*<style.*?</defs>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    return re.sub(r"<[^>]+>", _themed, svg)


def _themed(tag: re.Match[str]) -> str:
    text = re.sub(r' (xmlns(:\w+)?|version|target)="[^"]*"', "", tag[0]).replace("<a xlink:href", "<a href")
    text = (
        re.sub(r' (width|height)="[\d.]+pt"', "", text)
        if text.startswith("<svg")
        else re.sub(r'^<g id="[^"]*"', "<g", text)
    )
    text = re.sub(r"#0101([0-9a-f]{2})", lambda code: f"var(--{_COLOURS[int(code[1], 16) - 1]})", text)
    return re.sub(r"font-family: [^;\"]*;? ?", "", text)


def _label(text: str) -> str:
    lines = textwrap.wrap(printable(text).replace(",", ", "), _LABEL_WIDTH, max_lines=3, placeholder=" …")
    return "\n".join(lines)


def _rows(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), [_label(label) for label in labels])
    axes.set_ylim(len(labels) - 0.5, -0.5)


def _height(labels: Sequence[str], least: float = 0.36) -> float:
    lines = max(_label(label).count("\n") + 1 for label in labels)
    return 0.6 + len(labels) * max(least, 0.15 * lines + 0.12)


def spans(name: str, rows: Sequence[Span], axis: str, *, rates: bool, signed: bool, neutral: float = 0) -> str:
    """Draws a dot for each estimate, on a thick interval and perhaps a thin one."""

    def paint(axes: Axes) -> None:
        for at, row in enumerate(rows):
            colour = COLOUR[row.colour]
            for ends, width, alpha in ((row.outer, 1.2, 0.8), (row.inner, 6, 0.45)):
                if ends:
                    axes.plot(ends, (at, at), color=colour, linewidth=width, alpha=alpha, solid_capstyle="butt")
            axes.plot(row.value, at, "o", color=colour, markersize=7, clip_on=False)
        _rows(axes, [row.label for row in rows])
        axes.grid(axis="x")
        axes.set_xlabel(axis)
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        if signed:
            axes.axvline(neutral, color=COLOUR["muted"], linewidth=1, zorder=1)
        elif rates:
            axes.set_xlim(0, 1)
        if rates:
            shown = "{:+.0f}" if signed else "{:.0f}%"
            axes.xaxis.set_major_formatter(
                FuncFormatter(
                    lambda value, _: shown.format(value * 100).replace("-", "−") if abs(value) > 1e-9 else "0"
                )
            )

    return _draw(name, _height([row.label for row in rows]), paint)


def stacked(name: str, counts: Mapping[str, Mapping[str, Count]]) -> str:
    """Draws the shares of each label's parts. A part's name is its colour."""

    def paint(axes: Axes) -> None:
        for at, parts in enumerate(counts.values()):
            left, total = 0.0, sum(count.number for count in parts.values())
            for part, count in ((part, count) for part, count in parts.items() if count.number):
                share, edge = count.number / total, COLOUR["card"]
                axes.barh(at, share, 0.62, left, color=COLOUR[part], edgecolor=edge, linewidth=1.5, url=count.url)
                if share >= 0.03 + 0.025 * len(str(count.number)):
                    ink, text = COLOUR["on_dark" if part in _DARK_FILLS else "on_light"], f"{count.number:,}"
                    axes.text(left + share / 2, at, text, ha="center", va="center", color=ink, size=8, url=count.url)
                left += share
        _rows(axes, list(counts))
        axes.set_xlim(0, 1)
        axes.set_xticks([0, 0.5, 1], ["0", "50%", "100%"])

    return _draw(name, _height(list(counts)) - 0.2, paint)


def bars(name: str, values: Mapping[str, Sequence[float | None]], axis: str, text: Callable[[float], str]) -> str:
    """Draws one bar for each label, and perhaps a second for its successes."""

    def paint(axes: Axes) -> None:
        for at, group in enumerate(values.values()):
            thickness = 0.7 / len(group)
            for index, value in enumerate(group):
                middle = at + (index - (len(group) - 1) / 2) * thickness
                bar = axes.barh(middle, value or 0, thickness * 0.88, color=COLOUR[("accent", "unknown")[index]])
                label = "no success" if value is None else text(value)
                axes.bar_label(bar, [label], padding=3, size=8, color=COLOUR["muted"])
        _rows(axes, list(values))
        axes.set_xticks([])
        axes.margins(x=0.16)
        axes.set_xlabel(axis)

    return _draw(name, _height(list(values), 0.14 + 0.15 * max(map(len, values.values()))) - 0.2, paint)


def matrix(name: str, columns: Sequence[str], counts: Mapping[str, Sequence[Count]]) -> str:
    """Draws a row of counts for each label, shaded by size."""
    most = max(count.number for row in counts.values() for count in row)

    def paint(axes: Axes) -> None:
        for down, row in enumerate(counts.values()):
            for across, (count, url) in enumerate((each.number, each.url) for each in row):
                shade = 0.12 + 0.4 * count / most if count else 0.04
                axes.barh(down, 0.94, 0.86, across - 0.47, color=COLOUR["accent"], alpha=shade, linewidth=0, url=url)
                ink = COLOUR["ink" if count else "muted"]
                axes.text(across, down, f"{count:,}", ha="center", va="center", color=ink, url=url)
        _rows(axes, list(counts))
        axes.set_xlim(-0.5, len(columns) - 0.5)
        labels = [textwrap.fill(column, 45 // len(columns), break_long_words=False) for column in columns]
        axes.set_xticks(range(len(columns)), labels, size=7.5)
        axes.tick_params(axis="x", labeltop=True, labelbottom=False, pad=2)

    return _draw(name, _height(list(counts), 0.3) - 0.1, paint)


def scatter(name: str, points: Sequence[tuple[float, float]], axis: str) -> str:
    """Draws points that carry their number in the legend, since names would overlap."""

    def paint(axes: Axes) -> None:
        for number, (across, up) in enumerate(points, 1):
            axes.plot(
                across,
                up,
                "o",
                color=COLOUR["on_time"],
                markersize=14,
                markeredgecolor=COLOUR["card"],
                clip_on=False,
                zorder=3 + number,
            )
            axes.text(
                across,
                up,
                str(number),
                ha="center",
                va="center_baseline",
                color=COLOUR["on_dark"],
                size=8,
                zorder=3.5 + number,
            )
        axes.set_xlim(0, max(across for across, _ in points) * 1.15)
        axes.set_ylim(0, 1)
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0", "25%", "50%", "75%", "100%"], color=COLOUR["muted"])
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axes.set(xlabel=axis, ylabel="success")
        axes.grid()

    return _draw(name, 2.5, paint)
