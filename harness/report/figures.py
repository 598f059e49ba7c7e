"""Formats numbers as text. A missing one is shown as "unknown"."""

import math
from decimal import Decimal
from statistics import fmean

from harness.scorers.metrics import LATENCY
from harness.scorers.row import Metric
from harness.stats.arms import Mean
from harness.stats.comparison import Difference
from harness.stats.methods import Interval, Test

UNKNOWN = "unknown"


def _rounded(value: float, places: int = 0) -> str:
    """A half goes up, as a reader expects. Python would make 12% of one in eight, and 38% of three."""
    return f"{value + math.copysign(1e-9 / 10**places, value):,.{places}f}"


def percent(share: float) -> str:
    """Returns a percentage. It never rounds to 0% or 100%, which would say "never" or "always"."""
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share < 0.005 else f"{_rounded(share * 100)}%"


def points(share: float) -> str:
    return _rounded(abs(share) * 100)


def number(value: float) -> str:
    size = abs(value)
    if size >= 100 or value == round(value):
        return _rounded(value)
    return _rounded(value, 1 if size >= 1 else max(2, 1 - math.floor(math.log10(size))))


def amount(metric: Metric, value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if metric.kind == "rate":
        return percent(value)
    if metric.kind == "score":
        return _rounded(value, 2)
    if metric.read is LATENCY.read:
        return f"{number(value)} s"
    return f"${number(value)}" if metric.name == "cost" else number(value)


def shown_interval(level: Mean | None) -> Interval | None:
    return level.interval if level and not level.is_of_one_scenario else None


def with_interval(metric: Metric, level: Mean | None) -> str:
    text, ends = amount(metric, level.mean if level else None), shown_interval(level)
    if ends and metric.kind == "score":
        return f"{text} ({ends[0]:.2f}–{ends[1]:.2f})"
    return f"{text} ({ends[0] * 100:.0f}–{ends[1]:.0%})" if ends else text


def change(metric: Metric, value: float) -> str:
    """Returns a difference without its unit."""
    if metric.kind == "count":
        return f"×{value:.2f}" if value < 1000 else "over ×1,000"
    text = points(value) if metric.kind == "rate" else number(abs(value))
    if text == "0":
        return text
    return f"−{text}" if value < 0 else f"+{text}"


def estimate(difference: Difference) -> str:
    metric, pairs = difference.metric, difference.pairs
    if metric.kind == "count":
        return change(metric, difference.estimate)
    return gap(metric, fmean(fmean(pair.a) for pair in pairs), fmean(fmean(pair.b) for pair in pairs))


def gap(metric: Metric, before: float, after: float) -> str:
    """Returns the difference of two figures as they are shown, so that a reader's own subtraction agrees with it."""

    def shown(value: float) -> Decimal:
        return Decimal(
            (
                _rounded(value * 100)
                if metric.kind == "rate"
                else _rounded(value, 2)
                if metric.kind == "score"
                else number(value)
            ).replace(",", "")
        )

    size = shown(after) - shown(before)
    text = f"{size:+,f}".replace("-", "−") if size else "0"
    return f"{text} {'point' if abs(size) == 1 else 'points'}" if metric.kind == "rate" else text


def interval(metric: Metric, test: Test) -> str:
    low, high = test.interval
    return f"{change(metric, low)} to {change(metric, high)}" if math.isfinite(high) else UNKNOWN


def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def tolerance(metric: Metric, size: float) -> str:
    return {"rate": f"{size * 100:g} points", "count": f"{size * 100:g}%"}.get(metric.kind, f"{size:.3g}")
