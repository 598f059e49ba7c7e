"""Chooses the charts of a run. One that would show nothing is left out."""

import math
from collections.abc import Iterator, Sequence

from harness.report import figures, tags
from harness.report.html import charts, parse_errors
from harness.report.html.charts import Chart, Count, Span
from harness.report.sentences import effect_in_words, stop_words, tone_of
from harness.report.tables import stops_shown
from harness.runs.analysis import Analysis, ArmSummary
from harness.runs.judging import rests_on_judge
from harness.scorers.metrics import BUILT_IN
from harness.stats.comparison import Difference

_MOST_ROWS = 24
_MOST_KINDS = 5  # of parse error, which fit beside the names of variants
_INTERVALS = [("thick", "95% on these scenarios"), ("thin", "95% on scenarios like these")]


def gallery(analysis: Analysis) -> list[Chart]:
    scored = [summary for summary in analysis.summaries if summary.errors < summary.episodes][:_MOST_ROWS]
    named, ids = {summary.name: summary for summary in scored}, {arm.name: arm.id for arm in analysis.arms.values()}
    found = [
        *_differences(analysis),
        *_stops(analysis, named, ids),
        *_parse_errors(scored, ids),
        *_costs(named if analysis.same_scenarios else {}),
    ]
    more = len(analysis.summaries) > _MOST_ROWS
    return (
        [chart._replace(note=f"{chart.note} Only the first {_MOST_ROWS} variants are drawn.") for chart in found]
        if more
        else found
    )


def _intervals(title: str, note: str, differences: Sequence[tuple[str, Difference]]) -> Iterator[Chart]:
    rows = [
        Span(
            label,
            each.estimate,
            each.suite.interval,
            each.beyond.interval if each.families > 1 else None,
            tone_of(each),
        )
        for label, each in differences[:_MOST_ROWS]
        if math.isfinite(each.suite.interval[1])
    ]
    if rows:
        metric = differences[0][1].metric
        axis = f"{metric.label}: {'ratio' if metric.kind == 'count' else 'difference'}" + (
            " in points" if metric.kind == "rate" else ""
        )
        svg = charts.spans(
            title, rows, axis, rates=metric.kind == "rate", signed=True, neutral=differences[0][1].neutral
        )
        yield Chart(title, note, svg, _INTERVALS[: 1 + any(row.outer for row in rows)])


def _differences(analysis: Analysis) -> Iterator[Chart]:
    if analysis.about.stopped_early or not (comparisons := analysis.comparisons):
        return
    one = len({each.a.name for each in comparisons}) == 1
    title = f"Difference from {comparisons[0].a.name if one else 'the baseline'}"
    if rests_on_judge(analysis.about, comparisons[0].main.metric.name):
        title += ", as judged"
    yield from _intervals(
        title, "A grey difference could be chance.", [(each.b.name, each.main) for each in comparisons]
    )
    for model, effects in analysis.effects(analysis.metrics[0]).items():
        title = "Effects of the factors" + (f" on {model}" if len(analysis.about.models) > 1 else "")
        note = "Each level against the baseline's, over all levels of the others."
        said = [
            effect_in_words(effect)
            for effect in effects[:_MOST_ROWS]
            if len(effect.term) == 1 or effect.difference.clear
        ]
        for chart in _intervals(title, note, [(effect.name, effect.difference) for effect in effects]):
            yield chart._replace(sentences=said)


def _stops(analysis: Analysis, named: dict[str, ArmSummary], ids: dict[str, str]) -> Iterator[Chart]:
    seen = [stop for stop in stops_shown(analysis) if any(each.stops.get(stop) for each in named.values())]
    if len(seen) > 1:
        counts = {
            name: {
                stop: Count(
                    each.stops.get(stop, 0), {"variant": ids[name], "outcome": tags.of_stop(stop, analysis.about)}
                )
                for stop in seen
            }
            for name, each in named.items()
        }
        legend = [(stop, stop_words(analysis.about)[stop]) for stop in seen]
        yield Chart(
            "How episodes stopped",
            "The figures are episodes, in the order of the key.",
            charts.stacked("stops", counts),
            legend,
        )


def _spots(points: dict[str, tuple[float, float]]) -> dict[tuple[float, float], list[str]]:
    """Groups the variants whose dots would hide one another."""
    spots: dict[tuple[float, float], list[str]] = {}
    reach = 0.025 * max(cost for cost, _ in points.values())
    for name, (cost, success) in points.items():
        near = (spot for spot in spots if abs(spot[0] - cost) <= reach and abs(spot[1] - success) <= 0.04)
        spots.setdefault(next(near, (cost, success)), []).append(name)
    return spots


def _costs(named: dict[str, ArmSummary]) -> Iterator[Chart]:
    if len(named) < 2:
        return
    known = [
        BUILT_IN[name]
        for name in ("model_calls", "tokens", "cost")
        if all(name in each.metrics for each in named.values())
    ]
    is_one_reply = all(
        each.metrics["model_calls"].mean == 1 for each in named.values() if "model_calls" in each.metrics
    )
    successes = any(each.among_successes for each in named.values())
    for metric in (each for each in known if each.name == "tokens" or (each.name != "cost" and not is_one_reply)):
        values = {
            name: [each.metrics[metric.name].mean, each.among_successes.get(metric.name)][: 1 + successes]
            for name, each in named.items()
        }
        legend = [("accent", "all episodes"), ("unknown", "successes alone")] if successes else []
        svg = charts.bars(metric.name, values, "mean for an episode", figures.number)
        yield Chart(metric.label.capitalize(), "A quick failure costs little, so compare successes too.", svg, legend)
    if known and successes:
        points = _spots({name: (each.metrics[known[-1].name].mean, each.success or 0) for name, each in named.items()})
        axis = f"{'dollars' if known[-1].name == 'cost' else known[-1].label} for an episode"
        legend = [("numbered", " and ".join(names)) for names in points.values()]
        svg = charts.scatter("cost", list(points), axis)
        yield Chart("Success against cost", "Higher and further left is better.", svg, legend)


def _parse_errors(summaries: Sequence[ArmSummary], ids: dict[str, str]) -> Iterator[Chart]:
    if not parse_errors.has_any(summaries):
        return
    counts = parse_errors.commonest_first(parse_errors.counts_of(summaries))
    top = counts.head(_MOST_KINDS)
    cells = {
        name: [
            charts.Count(int(count), parse_errors.filters_for(ids[name], str(kind)))
            for kind, count in top[name].items()
        ]
        for name in top.columns
    }
    svg = charts.matrix("faults", [kind.replace("_", " ") for kind in top.index], cells)
    note = "The figures are replies."
    if len(counts) > len(top):
        note += f" These are the {len(top)} commonest kinds."
    yield Chart("Parse errors, by kind", note, svg)
