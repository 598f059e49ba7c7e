"""Builds the tables that set two variants against each other."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from harness.improve.why import causes_that_grew
from harness.report import figures, tags
from harness.report.sentences import tone_of
from harness.report.table import Table, Unclear, Verdict, Words, linked
from harness.runs.analysis import Analysis
from harness.scorers.causes import sentence_for
from harness.scorers.metrics import SHAPE, SUCCESS
from harness.scorers.row import Metric
from harness.stats.arms import Arm
from harness.stats.comparison import Comparison, Difference
from harness.stats.methods import Test

HAD_ANY = "A percentage is the share of episodes that had any."
_ANSWERS = ["change", "on these scenarios", "on scenarios like these"]
_STOP_METRICS = ("on_time", "early", "late", "never", "overran", "lost")
_HOLM = "Intervals are 95% and unadjusted. Each p is adjusted for multiple comparisons (Holm)."


def _against(a: Arm, b: Arm, sides: Sequence[tuple[Arm, Arm]]) -> str:
    """Names a variant in a row, with what it is compared with unless the table's title can say that."""
    return b.name if len({first.name for first, _ in sides}) == 1 else f"{b.name} against {a.name}"


def _titled(title: str, sides: Sequence[tuple[Arm, Arm]]) -> str:
    return f"{title} against {sides[0][0].name}" if len({first.name for first, _ in sides}) == 1 else title


def grown_causes(sides: Sequence[tuple[Arm, Arm]]) -> Table:
    rows = [
        [
            _against(a, b, sides),
            Words(sentence_for(cause)),
            linked(before, variant=a.id, outcome=tags.of_cause(cause)),
            linked(now, variant=b.id, outcome=tags.of_cause(cause)),
            figures.gap(SUCCESS, 0, growth),
        ]
        for a, b in sides[:10]
        for cause, before, now, growth in causes_that_grew(a, b)[: 5 if len(sides) == 1 else 2]
        if len(sides) == 1 or now > 1
    ]
    header = ["variant", "cause", "baseline", "here", "share of episodes"]
    return Table(_titled("Causes that grew", sides), header, rows, note="These are counts, not tests.")


def side_by_side(comparison: Comparison) -> Table:
    """Returns both sides' figures with no verdict, since on a gate's page only the rules give one."""
    rows = [
        [
            each.metric.label,
            *(figures.amount(each.metric, level.mean) for level in comparison.levels(each)),
            figures.estimate(each),
        ]
        for each in comparison.differences
    ]
    return Table(
        f"{comparison.b.name} against {comparison.a.name}",
        ["metric", comparison.a.name, comparison.b.name, "change"],
        rows,
        note=HAD_ANY,
    )


def answer_cells(difference: Difference, *, brief: bool = False) -> list[str]:
    def answer(is_clear: bool, test: Test, p: float) -> Words:
        detail = "" if brief else f" ({figures.interval(difference.metric, test)}, {figures.p_value(p)})"
        return Verdict(difference.direction + detail) if is_clear else Unclear(f"unclear{detail}")

    return [
        figures.estimate(difference),
        answer(difference.clear, difference.suite, difference.adjusted_suite),
        answer(difference.carries_over, difference.beyond, difference.adjusted_beyond)
        if difference.families > 1
        else Unclear("unclear (one scenario)"),
    ]


def against_baseline(comparisons: Sequence[Comparison]) -> Table:
    if not comparisons:
        return Table("", [], [])
    sides = [(c.a, c.b) for c in comparisons]
    rows = [[_against(c.a, c.b, sides), *answer_cells(c.main)] for c in comparisons]
    title = _titled(comparisons[0].main.metric.label.capitalize(), sides)
    return Table(title, ["variant", *_ANSWERS], rows, [tone_of(c.main) for c in comparisons], _HOLM)


def every_metric(comparison: Comparison, *, brief: bool = False, with_stops: bool = True) -> Table:
    rows = []
    differences = [each for each in comparison.differences if with_stops or each.metric.name not in _STOP_METRICS]
    for difference in differences:
        metric, levels = difference.metric, comparison.levels(difference)
        totals = [
            (f" (total {figures.amount(metric, level.total)})" if metric.kind == "count" else "") for level in levels
        ]
        shown = [figures.with_interval(metric, level) + total for level, total in zip(levels, totals, strict=True)]
        rows.append([metric.label, *shown, *answer_cells(difference, brief=brief)])
    title, tones = (
        f"{comparison.b.name} against {comparison.a.name}",
        [tone_of(each) for each in differences],
    )
    note = (
        f"{HAD_ANY} A ratio is the geometric mean over scenarios. "
        f"{'--json gives every interval and p.' if brief else _HOLM}"
    )
    return Table(title, ["metric", comparison.a.name, comparison.b.name, *_ANSWERS], rows, tones, note)


def _distinct(comparison: Comparison) -> Iterator[Difference]:
    """Yields the clear differences in other metrics, except those that restate an earlier one."""
    seen = set()
    for each in comparison.differences[1:]:
        values = tuple(value for pair in each.pairs for value in (*pair.a, *pair.b))
        if each.clear and values not in seen and each.metric.name not in (*SHAPE, "prompt_tokens", "completion_tokens"):
            seen |= {values, tuple(1 - value for value in values)}
            yield each


def other_findings(comparisons: Sequence[Comparison]) -> Table:
    found = [(c, difference) for c in comparisons for difference in _distinct(c)]
    sides = [(c.a, c.b) for c in comparisons]
    rows = [[_against(c.a, c.b, sides), Words(each.metric.label), *answer_cells(each)] for c, each in found]
    return Table(
        _titled("Other clear differences", sides),
        ["variant", "metric", *_ANSWERS],
        rows,
        [tone_of(each) for _, each in found],
    )


def effects(analysis: Analysis, metric: Metric) -> Table:
    by_model = analysis.effects(metric)
    found = [
        ((f"{model}: " if len(by_model) > 1 else ""), effect) for model, each in by_model.items() for effect in each
    ]
    rows = [[model + effect.name, *answer_cells(effect.difference)] for model, effect in found]
    note = f"Each level is compared with the baseline's, over all levels of the other factors. {_HOLM}"
    return Table(
        f"Effects of the factors on {metric.label}",
        ["term", *_ANSWERS],
        rows,
        [tone_of(effect.difference) for _, effect in found],
        note,
    )


def changed_most(comparison: Comparison) -> Table:
    def cell(values: list[float]) -> str:
        return f"{sum(values):.0f} of {len(values)}" if metric.kind == "rate" else figures.amount(metric, fmean(values))

    metric = comparison.main.metric
    rows = [[pair.scenario, cell(pair.a), cell(pair.b)] for pair in comparison.main.changed_most()]
    return Table(f"Where {metric.label} changed most", ["scenario", comparison.a.name, comparison.b.name], rows)
