"""Builds the index of the page: all that its script filters and sorts by, for every episode."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from harness.report import sentences, tables, tags
from harness.report.dataset_tables import NO_CLASS
from harness.report.html.payload import BLOCK
from harness.runs.analysis import Analysis
from harness.runs.folder import Results
from harness.runs.since_last import Earlier
from harness.scorers.causes import sentence_for
from harness.stats.slices import name_of


def index_of(
    analysis: Analysis, runs: Sequence[Results], earlier: Sequence[Earlier], earlier_name: str
) -> dict[str, Any]:
    """`earlier` holds results that are not on the page, such as the last run's, and `earlier_name` names them."""
    about, rows, has_stops = analysis.about, analysis.rows, not tables.is_single_reply(analysis)
    arms = {key: place for place, key in enumerate(analysis.arms)}
    places = {arm.name: place for place, arm in enumerate(analysis.arms.values())}
    scenarios = {name: place for place, name in enumerate(dict.fromkeys(row.scenario for row in rows))}
    labels = {row.scenario: row.label for row in rows if row.label is not None}  # an error has none
    tag_sets: dict[tuple[str, ...], int] = {}  # most episodes have the same tags as many others
    episodes = [
        [
            arms[row.model, row.variant],
            scenarios[row.scenario],
            row.trial,
            None if row.stop == "error" else row.success,
            row.ending,
            tag_sets.setdefault(tuple(tags.tags_of(row, about, with_stop=has_stops)), len(tag_sets)),
            None if row.predicted is None else row.predicted or NO_CLASS,
        ]
        for row in rows
    ]
    return {
        "name": about.experiment,
        "unit": sentences.unit_of(analysis),
        "arms": [{"name": arm.id, "short": arm.name} for arm in analysis.arms.values()],
        "hasTwoRuns": len(runs) > 1,
        "sides": [(places[a.name], places[b.name]) for a, b in analysis.sides],
        "scenarios": [
            {
                "name": name,
                "label": labels.get(name),
                "slices": [name_of((column, own[name])) for column, own in about.slices.items() if name in own],
            }
            for name in scenarios
        ],
        "stops": sentences.stop_words(about) if has_stops else {"error": "error"},
        "tagSets": list(tag_sets),
        "tagWords": {tags.of_cause(name): sentence_for(name) for name in {name for row in rows for name in row.causes}},
        "earlier": [
            (arms[each.model, each.variant], scenarios[each.scenario], each.successes, each.trials)
            for each in earlier
            if (each.model, each.variant) in arms and each.scenario in scenarios
        ],
        "earlierName": earlier_name,
        "block": BLOCK,
        "tips": [tip for each in runs for tip in each.tips],
        "pools": _pools(runs),
        "episodes": episodes,
    }


def _pools(runs: Sequence[Results]) -> list[list[int]]:
    """Returns, for each episode, the positions of its own pool's tips among all the tips."""
    found, first = [], 0
    for side in runs:
        pools: dict[Any, list[int]] = defaultdict(list)
        for place, tip in enumerate(side.tips, first):
            pools[tip.pool].append(place)
        found += [pools.get((row.model, row.variant, row.trial), []) for row in side.rows]
        first += len(side.tips)
    return found if first else []
