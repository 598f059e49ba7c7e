"""Measures a judge's agreement with labels, and corrects differences for its errors."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from typing import Any

from harness.common.phrases import listed
from harness.common.platforms import command_line
from harness.runs.metadata import RunMetadata
from harness.scorers.metrics import CHECK, SCORE, SUCCESS
from harness.stats import methods
from harness.stats.arms import Arm, strata_of
from harness.stats.comparison import Comparison, Difference
from harness.stats.correction import Agreement, corrected
from harness.types import Notice, Record

JUDGE_UNCHECKED = "judge_unchecked"


class Correction(Record, frozen=True):
    baseline: str
    candidate: str
    metric: str
    judged: float
    difference: float
    interval: methods.Interval


def agreement_of(metadata: RunMetadata, arm: Arm, metric: str) -> Agreement | None:
    own = {(row.model, row.variant, row.scenario) for row in arm.rows}
    verdicts = [
        each.verdicts[metric]
        for each in metadata.labelled
        if metric in each.verdicts and (each.episode.model, each.episode.variant, each.episode.scenario) in own
    ]
    return Agreement.of(verdicts) if verdicts else None


def agreements(metadata: RunMetadata, arms: Iterable[Arm]) -> Iterator[tuple[Arm, str, Agreement]]:
    for arm, check in product(arms, metadata.judged):
        if found := agreement_of(metadata, arm, CHECK + check):
            yield arm, check, found


def share_matched(matched: int, labels: int) -> methods.Interval | None:
    return methods.rate_interval(matched / labels, labels) if labels else None


def correction_of(metadata: RunMetadata, comparison: Comparison, difference: Difference) -> Correction | None:
    name = difference.metric.name
    a, b = (agreement_of(metadata, arm, name) for arm in (comparison.a, comparison.b))
    if not (a and b) or metadata.stopped_early:
        return None
    value, half = corrected(difference.estimate, methods.suite_spread(strata_of(difference.pairs))[1], a, b)
    low, middle, high = (max(-1.0, min(1.0, each)) for each in (value - half, value, value + half))
    return Correction(comparison.a.id, comparison.b.id, name, difference.estimate, middle, (low, high))


def corrections(metadata: RunMetadata, comparisons: Iterable[Comparison]) -> list[Correction]:
    found = (
        correction_of(metadata, each, difference)
        for each in comparisons
        if metadata.labelled
        for difference in each.differences
    )
    return list(filter(None, found))


def rests_on_judge(metadata: RunMetadata, metric: str) -> bool:
    return bool(metadata.judged) and (
        metric == SUCCESS.name or metric in (kind + name for name in metadata.judged for kind in (CHECK, SCORE))
    )


def judge_notes(metadata: RunMetadata, comparisons: Sequence[Comparison]) -> list[Notice]:
    """Returns the notes on the judge that must accompany a verdict on these comparisons."""
    if not rests_on_judge(metadata, comparisons[0].main.metric.name if comparisons else metadata.main_metric):
        return []
    found = [correction_of(metadata, each, each.main) for each in comparisons]
    is_score = comparisons and comparisons[0].main.metric.kind == "score"  # labels correct only a pass or a fail
    if not metadata.labelled or (None in found and not metadata.stopped_early and not is_score):
        text = f"This rests on a judge ({listed(metadata.judged)}), and the judge is unchecked. To check it:"
        return [Notice(JUDGE_UNCHECKED, text, f"harness label {command_line(metadata.experiment)}")]
    source = "model-labelled episodes" if any(each.by_model for each in metadata.labelled) else "your labels"
    return [
        Notice(
            "judge_corrected",
            f"Corrected by {source} for the judge's errors, {each.candidate} differs from {each.baseline} by "
            f"{each.difference * 100:+.0f} points (95% interval {each.interval[0] * 100:+.0f} to "
            f"{each.interval[1] * 100:+.0f}).",
        )
        for each in found[:3]
        if each
    ]


def as_json(metadata: RunMetadata, arms: Iterable[Arm], comparisons: Sequence[Comparison]) -> dict[str, Any]:
    def described(arm: Arm, check: str, found: Agreement) -> dict[str, Any]:
        intervals = {
            "passes_interval": share_matched(found.passes_matched, found.passes),
            "fails_interval": share_matched(found.fails_matched, found.fails),
        }
        return {"variant": arm.id, "check": check, **found._asdict(), **intervals}

    return {
        "checked": bool(metadata.labelled),
        "agreement": [described(*each) for each in agreements(metadata, arms)],
        "corrected": corrections(metadata, comparisons),
    }
