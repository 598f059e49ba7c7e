"""Builds the tables that sum up each variant of a run."""

import math
from collections.abc import Mapping, Sequence

from harness.common.phrases import counted
from harness.report import figures, tags
from harness.report.comparison_tables import answer_cells
from harness.report.sentences import STOP_WORDS, Tone, lack_of_latency, leading, stop_words, tone_of, unit_of
from harness.report.table import Link, Table, Words, linked
from harness.runs.analysis import Analysis, ArmSummary
from harness.runs.judging import agreements, corrections, share_matched
from harness.scorers.metrics import BUILT_IN, HARM, LATENCY, SHAPE, SUCCESS
from harness.scorers.row import Metric
from harness.stats.arms import Mean

_MOST_K = 5


def id_of(analysis: Analysis, summary: ArmSummary) -> str:
    return analysis.arms[summary.model, summary.variant].id


def is_single_reply(analysis: Analysis) -> bool:
    """Returns whether every episode is one reply with no goal, so that how it stopped says nothing."""
    return not analysis.about.has_goal and all((row.cell("model_calls") or 0) <= 1 for row in analysis.rows)


def stops_shown(analysis: Analysis) -> list[str]:
    seen = {stop for summary in analysis.summaries for stop in summary.stops}
    if is_single_reply(analysis):
        return ["error"] if "error" in seen else []
    usual = {"on_time", "early", "late"} - set(analysis.about.cannot_stop) if seen - {"unknown", "error"} else set()
    return [stop for stop in STOP_WORDS if stop in seen | usual]


def _unknown_in(summary: ArmSummary, metric: Metric) -> int:
    """Returns how many episodes the metric's mean leaves out, apart from errors."""
    level = summary.metrics.get(metric.name)
    return summary.episodes - summary.errors - level.episodes if level else 0


def compared_levels(analysis: Analysis) -> dict[str, Mean]:
    """Returns each variant's main metric as the headline has it: on the episodes that its comparison counts."""
    comparisons = [] if analysis.about.stopped_early else analysis.comparisons
    levels: dict[str, Mean] = {}
    for each in (leading(comparisons), *comparisons) if comparisons else ():
        for arm, level in zip((each.a, each.b), each.levels(each.main), strict=True):
            levels.setdefault(arm.name, level)
    return levels


def _rate(summary: ArmSummary, metric: Metric, levels: Mapping[str, Mean] = {}) -> str:
    level = levels.get(summary.name) or summary.metrics.get(metric.name)
    text, unknown = figures.with_interval(metric, level), _unknown_in(summary, metric)
    return f"{text}, {unknown:,} with no score" if unknown else text


def overview(analysis: Analysis) -> Table:
    stops, summaries = stops_shown(analysis), analysis.summaries
    levels = compared_levels(analysis) if analysis.metrics[:1] == [SUCCESS] else {}
    k = min(_MOST_K, *(len(summary.pass_hat_k) for summary in summaries)) if summaries else 0
    reliability = [f"pass^{k}"] if k > 1 else []
    header = ["variant", "success", *reliability, *(stop_words(analysis.about)[stop] for stop in stops)]
    harms = [metric for metric in analysis.metrics if metric.name == "harms"]
    rows = [
        [
            summary.name,
            _rate(summary, SUCCESS, levels),
            *([figures.percent(summary.pass_hat_k[str(k)])] if k > 1 else []),
            *(
                linked(
                    summary.stops.get(stop, 0),
                    variant=id_of(analysis, summary),
                    outcome=tags.of_stop(stop, analysis.about),
                )
                for stop in stops
            ),
            *(
                linked(round(level.total), variant=id_of(analysis, summary), outcome=tags.ANY_HARM)
                if level
                else figures.UNKNOWN
                for level in (summary.metrics.get(each.name) for each in harms)
            ),
        ]
        for summary in summaries
    ]
    note = "The counts are episodes." if stops or harms else ""
    if any(figures.shown_interval(summary.metrics.get(SUCCESS.name)) for summary in summaries):
        note = f"Brackets hold 95% intervals for {unit_of(analysis)}s like these. {note}"
    return Table(
        "Success, and how episodes stopped" if stops else "Success",
        [*header, *("with a violation" for _ in harms)],
        rows,
        note=note,
    )


def at_a_glance(analysis: Analysis, most: int) -> Table:
    """Returns the main metric for at most `most` variants: the baseline, and those that differ most from it."""
    metadata, metric = analysis.about, next(iter(analysis.metrics), SUCCESS)
    changes = {each.b.name: each.main for each in ([] if metadata.stopped_early else analysis.comparisons)}

    def interest(summary: ArmSummary) -> float:
        change = changes.get(summary.name)
        return abs(change.estimate - change.neutral) if change else math.inf

    kept = sorted(analysis.summaries, key=interest, reverse=True)[:most]
    summaries = [each for each in analysis.summaries if each in kept]
    merged = {"overran": "never", "lost": "never"}
    stops = list(dict.fromkeys(merged.get(stop, stop) for stop in stops_shown(analysis) if stop != "unknown"))
    against = {each.b.name: each.a.name for each in analysis.comparisons if changes}
    has_one_baseline, spending = len(set(against.values())) == 1, _spending(summaries)
    rows, words, levels = [], stop_words(metadata) | {"never": "never"}, compared_levels(analysis)
    for at, summary in enumerate(summaries):
        change = changes.get(summary.name)
        row = [summary.name, _rate(summary, metric, levels)]
        if changes:
            row.append(", ".join(answer_cells(change, brief=True)[:2]) if change else "")
            row += [] if has_one_baseline else [against.get(summary.name, "")]
        row += [cells[at] for cells in spending.values()]
        counts = summary.stops | {"never": summary.stops.get("never", 0) - summary.stops.get("unended", 0)}
        rows.append([*row, *(f"{counts.get(stop, 0):,}" for stop in stops)])
    compared = [f"against {next(iter(against.values()))}"] if has_one_baseline else ["change", "against"]
    header = ["variant", metric.label, *(compared if changes else []), *spending, *(words[stop] for stop in stops)]
    tones: list[Tone] = [tone_of(changes[each.name]) if each.name in changes else "plain" for each in summaries]
    left_out = len(analysis.summaries) - len(summaries)
    note = f"... and {counted(left_out, 'more variant')}" if left_out else ""
    return Table(
        "", header, rows, tones, note, narrower=(len(header) - len(stops), len(header) - len(stops) - len(spending))
    )


def _spending(summaries: Sequence[ArmSummary]) -> dict[str, list[str]]:
    """Returns the columns of an episode's cost and latency, without those that no variant knows."""
    costs = [level.mean if (level := each.metrics.get("cost")) else None for each in summaries]
    columns = {
        "cost": (BUILT_IN["cost"], costs),
        **{name: (LATENCY, values) for name, values in latencies(summaries).items()},
    }
    return {
        name: [figures.amount(metric, value) for value in values]
        for name, (metric, values) in columns.items()
        if any(value is not None for value in values)
    }


def latencies(summaries: Sequence[ArmSummary]) -> dict[str, list[float | None]]:
    return {
        "median latency": [each.latency.median if each.latency else None for each in summaries],
        "p95": [each.latency.p95 if each.latency else None for each in summaries],
    }


def costs(analysis: Analysis) -> Table:
    def cell(summary: ArmSummary, metric: Metric) -> str:
        level, among = summary.metrics.get(metric.name), summary.among_successes.get(metric.name)
        if not level:
            return figures.UNKNOWN
        text = figures.amount(metric, level.mean) + ("*" if _unknown_in(summary, metric) else "")
        return text if among is None else f"{text} ({figures.amount(metric, among)})"

    known = {metric.name for metric in analysis.metrics} | {"tokens", "cost"}
    metrics = [BUILT_IN[name] for name in ("model_calls", "tool_calls", "tokens", "cost") if name in known]
    seconds = latencies(analysis.summaries)
    rows = [
        [
            summary.name,
            *(cell(summary, metric) for metric in metrics),
            *(figures.amount(LATENCY, values[at]) for values in seconds.values()),
        ]
        for at, summary in enumerate(analysis.summaries)
    ]
    note = ""
    if any(summary.among_successes for summary in analysis.summaries):
        note = "In brackets: successful episodes only, since a quick failure costs little."
    if any(_unknown_in(summary, metric) for summary in analysis.summaries for metric in metrics):
        note += " * Unknown for some episodes."
    header = ["variant", *(metric.label for metric in metrics), *seconds]
    return Table("An episode's cost", header, rows, note=f"{note} {lack_of_latency(analysis)}".strip())


def _total(analysis: Analysis, summary: ArmSummary, column: str) -> str:
    counts = [row.cell(column) for row in analysis.arms[summary.model, summary.variant].scored]
    if None in counts:
        return figures.UNKNOWN
    return linked(sum(counts), variant=id_of(analysis, summary), outcome=tags.COUNTED[column])


def reading(analysis: Analysis) -> Table:
    rows = [
        [
            summary.name,
            linked(replies.count, variant=id_of(analysis, summary)),
            *(figures.with_interval(SUCCESS, level) for level in (replies.strict, replies.after_repair)),
            *(_total(analysis, summary, name) for name in ("correction_calls", "invalid_calls", "mixed_replies")),
        ]
        for summary in analysis.summaries
        if (replies := summary.replies)
    ]
    header = [
        "variant",
        "replies",
        "read strictly",
        "read after repair",
        "calls spent on corrections",
        "invalid calls",
        "mixed replies",
    ]
    return Table(
        "How replies were read", header, rows, note="These count replies and calls. An episode may have several."
    )


def measures(analysis: Analysis) -> Table:
    def cell(summary: ArmSummary, metric: Metric) -> str:
        shown, variant = _rate(summary, metric), id_of(analysis, summary)
        if metric.name in totalled and metric.name in summary.metrics:
            total = _total(analysis, summary, metric.name)
            return (
                linked(f"{shown}, {total} in all", **total.filters)
                if isinstance(total, Link)
                else f"{shown}, {total} in all"
            )
        cause = tags.of_cause(metric.name)  # a check and a harm each have a cause of their own name
        is_a_cause = any(metric.name in row.causes for row in analysis.arms[summary.model, summary.variant].rows)
        return linked(shown, variant=variant, outcome=cause) if is_a_cause else shown

    totalled = ("failed_executions", "user_answers", "refused_calls", "user_quit")
    own = (*SHAPE, *totalled, *analysis.about.measures)
    metrics = [metric for metric in analysis.metrics if metric.name in own or metric.name.startswith(HARM)]
    rows = [[summary.name, *(cell(summary, metric) for metric in metrics)] for summary in analysis.summaries]
    note = "A percentage is a share of episodes." if any(metric.kind == "rate" for metric in metrics) else ""
    if any(each.name == "user_answers" for each in metrics):
        note += " A question counts if the user answered it."
    note += "".join(
        f" {metric.label}: {text.rstrip('.')}."
        for metric in metrics
        if (text := analysis.about.formulas.get(metric.name))
    )
    return Table(
        "Checks and measures", ["variant", *(metric.label for metric in metrics)], rows if metrics else [], note=note
    )


def warm_ups(analysis: Analysis) -> Table:
    rows = [
        [
            analysis.arms[key].name if (key := (cost.model, cost.variant)) in analysis.arms else cost.variant,
            *(f"{count:,}" for count in (cost.tips, cost.model_calls)),
            figures.amount(BUILT_IN["tokens"], cost.tokens),
            figures.amount(BUILT_IN["cost"], cost.cost),
        ]
        for cost in analysis.about.warm_ups
    ]
    note = "Totals over all trials. They are not included in an episode's cost."
    return Table("The warm-up's cost", ["variant", "tips", "model calls", "tokens", "cost"], rows, note=note)


def auxiliary(analysis: Analysis) -> Table:
    rows = [
        [
            each.channel,
            Words(each.model),
            f"{each.calls:,}",
            figures.amount(BUILT_IN["tokens"], each.tokens),
            figures.amount(BUILT_IN["cost"], each.cost),
        ]
        for each in analysis.about.auxiliary
    ]
    note = "Totals. They are not included in the agent's counts."
    return Table("Judge and simulated user calls", ["role", "model", "calls", "tokens", "cost"], rows, note=note)


def agreement(analysis: Analysis) -> Table:
    def cell(matched: int, labels: int) -> str:
        ends = share_matched(matched, labels)
        return f"{matched} of {labels}" + (f" ({ends[0] * 100:.0f}–{ends[1]:.0%})" if ends else "")

    rows = [
        [arm.name, Words(check), cell(found.passes_matched, found.passes), cell(found.fails_matched, found.fails)]
        for arm, check, found in agreements(analysis.about, analysis.arms.values())
    ]
    note = "These episodes are model-labelled." if any(each.by_model for each in analysis.about.labelled) else ""
    return Table(
        "How often the judge agrees with the labels", ["variant", "check", "on passes", "on fails"], rows, note=note
    )


def corrected_differences(analysis: Analysis) -> Table:
    def points(value: float) -> str:
        return figures.change(SUCCESS, value)

    rows = [
        [
            f"{each.candidate} against {each.baseline}",
            Words(each.metric),
            points(each.judged),
            f"{points(each.difference)} ({' to '.join(map(points, each.interval))})",
        ]
        for each in corrections(analysis.about, analysis.comparisons if analysis.about.labelled else [])
    ]
    return Table(
        "Differences corrected for the judge's errors, in points",
        ["variant", "metric", "as judged", "corrected (95%)"],
        rows,
    )


def crosstab(analysis: Analysis) -> Table:
    if not analysis.about.crosstab:
        return Table("", [], [])
    down, across = (name.replace("_", " ") for name in analysis.about.crosstab)
    tables = [(arm, analysis.crosstab(arm)) for arm in analysis.arms.values()]
    columns = next((list(cells) for _, table in tables for cells in table.values()), [])
    rows = [
        [
            arm.name,
            Words(left),
            *(
                linked(count, variant=arm.id, outcome=tags.of_measures(analysis.about, left, top))
                for top, count in cells.items()
            ),
        ]
        for arm, table in tables
        for left, cells in table.items()
    ]
    return Table(f"Episodes by {down} and {across}", ["variant", down, *(f"{across}: {top}" for top in columns)], rows)
