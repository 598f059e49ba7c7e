"""Sums each variant up for the first screen: what it is, how well it did, and what it costs."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from harness.report import figures, tables
from harness.report.sentences import Tone, tone_of, unit_of
from harness.runs.analysis import Analysis, ArmKey
from harness.runs.folder import decoded
from harness.scorers.metrics import BUILT_IN, LATENCY, SUCCESS
from harness.scorers.row import Metric
from harness.stats.arms import Mean
from harness.stats.comparison import Comparison

_LONGEST_QUOTE = 110


class Variant(NamedTuple):
    name: str
    id: str
    about: str
    is_baseline: bool
    success: str
    bar: Mean | None
    interval: str
    aside: str  # its rate on all that it ran, if errors elsewhere leave fewer to compare
    main: str  # the main metric, if that is not success
    change: str
    against: str
    tone: Tone
    failures: int
    errors: int
    spending: dict[str, str]  # by the heading of its column


def variants_of(analysis: Analysis, lines: Iterable[bytes], *, with_verdicts: bool) -> list[Variant]:
    """`lines` are the traces, in the order of the rows."""
    metric, levels = next(iter(analysis.metrics), SUCCESS), tables.compared_levels(analysis)
    comparisons = [] if analysis.about.stopped_early or not with_verdicts else analysis.comparisons
    changes, abouts = {each.b.name: each for each in comparisons}, _abouts(analysis, lines)
    baselines = {a.name for a, _ in analysis.sides} - {b.name for _, b in analysis.sides}
    found = []
    for summary, spending in zip(analysis.summaries, _spending(analysis), strict=True):
        key, change = (summary.model, summary.variant), changes.get(summary.name)
        main = levels.get(summary.name) or summary.metrics.get(metric.name)
        level = main if metric.name == SUCCESS.name else summary.metrics.get(SUCCESS.name)
        ends, verdict = (
            figures.shown_interval(level),
            change and (change.main.direction if change.main.clear else "unclear"),
        )
        found.append(
            Variant(
                name=summary.name,
                id=analysis.arms[key].id,
                about=abouts[key],
                is_baseline=summary.name in baselines,
                success=figures.amount(SUCCESS, level.mean) if level else "no score",
                bar=level,
                interval=f"{ends[0] * 100:.0f}–{ends[1]:.0%}" if ends else "",
                aside=_on_all(level, summary.metrics.get(SUCCESS.name), unit_of(analysis)),
                main="" if metric.name == SUCCESS.name else figures.amount(metric, main.mean if main else None),
                change=f"{figures.estimate(change.main)}, {verdict}{_on_shared(change, levels)}" if change else "",
                against=change.a.name if change else "",
                tone=tone_of(change.main) if change else "plain",
                failures=sum(row.success == 0 for row in analysis.arms[key].scored),
                errors=summary.errors,
                spending=spending,
            )
        )
    return found


def _on_all(compared: Mean | None, own: Mean | None, unit: str) -> str:
    if not (compared and own) or figures.percent(compared.mean) == figures.percent(own.mean):
        return ""
    return f"On the {unit}s that are compared. On all its own, {figures.percent(own.mean)}."


def _on_shared(change: Comparison, shown: Mapping[str, Mean]) -> str:
    """Returns the two figures of a difference, unless they are those that the table shows."""
    metric, levels = change.main.metric, change.levels(change.main)
    own = [figures.amount(metric, level.mean) for level in levels]
    if own == [figures.amount(metric, shown[arm.name].mean) for arm in (change.a, change.b)]:
        return ""
    return f" ({own[1]} against {own[0]}, on what both ran)"


def _spending(analysis: Analysis) -> list[dict[str, str]]:
    """Tokens stand in for a cost that is unknown. A column that no variant knows is left out."""

    def means(metric: Metric) -> list[float | None]:
        return [level.mean if (level := each.metrics.get(metric.name)) else None for each in analysis.summaries]

    price = BUILT_IN["cost"] if any(each is not None for each in means(BUILT_IN["cost"])) else BUILT_IN["tokens"]
    columns = {price.label: (price, means(price))} | {
        name: (LATENCY, values) for name, values in tables.latencies(analysis.summaries).items()
    }
    known = {name: column for name, column in columns.items() if any(value is not None for value in column[1])}
    return [
        {name: figures.amount(metric, values[at]) for name, (metric, values) in known.items()}
        for at in range(len(analysis.summaries))
    ]


def _abouts(analysis: Analysis, lines: Iterable[bytes]) -> dict[ArmKey, str]:
    """Returns what each variant says of itself, or else how its first request differs from the baseline's."""
    requests: dict[ArmKey, list[str]] = {}
    for row, line in zip(analysis.rows, lines, strict=True):
        if (row.model, row.variant) not in requests and (trace := decoded(line)).turns:
            texts = (message.text for message in trace.request(trace.turns[0]) if message.text != trace.task)
            requests[row.model, row.variant] = [
                each.strip() for text in texts for each in text.splitlines() if each.strip()
            ]
    keys = {arm.name: key for key, arm in analysis.arms.items()}
    baselines = {keys[b.name]: keys[a.name] for a, b in reversed(analysis.sides)}
    return {
        key: analysis.about.variants.get(key[1])
        or _described(requests.get(key, []), requests.get(baselines.get(key, ("", ""))))
        for key in analysis.arms
    }


def _described(own: list[str], baseline: list[str] | None) -> str:
    def quoted(line: str) -> str:
        return f"“{textwrap.shorten(line, _LONGEST_QUOTE, placeholder=' …') if ' ' in line else line[:_LONGEST_QUOTE]}”"

    if baseline is None:
        return f"Its prompt begins {quoted(own[0])}" if own else ""
    if added := [line for line in own if line not in baseline]:
        return f"Its prompt has {quoted(added[0])}"
    if removed := [line for line in baseline if line not in own]:
        return f"Its prompt lacks {quoted(removed[0])}"
    return "It starts with the same messages as its baseline." if own else ""
