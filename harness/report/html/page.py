"""Puts the page together."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace

from harness.common.phrases import counted
from harness.improve.why import why
from harness.report import dataset_tables, sentences, tables
from harness.report.gate import TONES, GateSummary
from harness.report.html import parse_errors, payload
from harness.report.html.gallery import gallery
from harness.report.printable import printable
from harness.runs.analysis import Analysis
from harness.runs.folder import Results
from harness.runs.judging import JUDGE_UNCHECKED
from harness.runs.matching import aligned, comparable_scenarios, counterparts
from harness.runs.metadata import TipOrigin
from harness.stats.planning import CRITICAL_TRIALS
from harness.types import Notice

_HERE = Path(__file__).parent
_SCRIPTS = ("dom", "store", "grid", "search", "list", "transcript", "pair", "address", "main")
_MOST_COMPARISONS = 40
_MOST_EXPLAINED = 24


def render(results: Results, before: Results | None = None, gate: GateSummary | None = None) -> Iterator[str]:
    """Yields the page in parts. With `before`, each variant is set against its counterpart in that run."""
    before = before and aligned(before, results.about.tests)
    analysis, notes = (
        _two_runs(before, results, gate.against if gate else "before") if before else (results.analysis, [])
    )
    metadata = analysis.about
    parts = "".join((_HERE / "script" / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    script = f"(() => {{\n'use strict';\n{parts}}})();"
    environment = Environment(
        loader=FileSystemLoader(_HERE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    answer, comparisons = sentences.headline(analysis), [] if metadata.stopped_early else analysis.comparisons
    cautions = sentences.cautions(analysis)
    if gate:
        answer = sentences.Answer(TONES[gate.verdict], gate.claim, gate.error, advice=gate.next_step)
        # The gate has its own note on the judge, and the run's warnings are among the cautions already.
        cautions = [each for each in cautions if each.code != JUDGE_UNCHECKED]
        notes = [each for each in gate.notices if each.text not in results.about.warnings]
    else:
        # With fewer trials this is mostly chance, and the grid shows it.
        notes += [note for each in comparisons[:3] for note in sentences.broken_notes(each, CRITICAL_TRIALS)]
    differences = [] if gate else [tables.against_baseline(comparisons), tables.other_findings(comparisons)]
    sources = [sentences.provenance(side.about) for side in (before, results) if side]
    scenarios = {row.scenario for row in analysis.rows}
    failing = [
        each for each in why(analysis, chain(before.traces() if before else (), results.traces())) if each.failed
    ]
    return environment.get_template("page.html.j2").generate(
        metadata=metadata,
        question=f"Has {metadata.experiment} got worse than in {gate.against}?"
        if gate
        else metadata.question or metadata.experiment,
        answer=answer,
        choice=sentences.best_and_cheapest(analysis),
        sizes=[
            counted(len(analysis.rows), "episode"),
            counted(len(results.analysis.arms), "variant") + (", before and now" if before else ""),
            counted(len(scenarios), sentences.unit_of(analysis)),
        ],
        source=sources[0] if len(set(sources)) == 1 else f"Before: {sources[0]} Now: {sources[1]}",
        conventions=list(map(str, sentences.conventions(analysis))),
        cautions=list(dict.fromkeys(map(str, [*cautions, *notes]))),
        gate=gate,
        overview=[
            tables.overview(analysis),
            tables.crosstab(analysis),
            *differences,
            dataset_tables.accuracy(analysis),
            dataset_tables.slices(analysis),
            dataset_tables.classes(analysis),
            *dataset_tables.confusion_matrices(analysis),
            tables.measures(analysis),
            tables.agreement(analysis),
            tables.corrected_differences(analysis),
            tables.warm_ups(analysis),
            tables.auxiliary(analysis),
        ],
        charts=gallery(analysis, differences=not gate),
        failing=failing[:_MOST_EXPLAINED],
        grown=tables.grown_causes(analysis.sides),
        descriptions={arm.name: text for key, arm in analysis.arms.items() if (text := metadata.variants.get(key[1]))},
        ids={arm.name: arm.id for arm in analysis.arms.values()},
        details=list(_details(analysis)),
        comparisons=[
            ("", tables.side_by_side(each))
            if gate
            else (" ".join(sentences.answer_for(each)[1:4]), tables.every_metric(each))
            for each in comparisons[:_MOST_COMPARISONS]
        ],
        left_out=max(0, len(comparisons) - _MOST_COMPARISONS),
        index=payload.packed(
            _index(analysis, [*(before.tips if before else ()), *results.tips], _pools(before, results))
        ),
        blocks=payload.blocks(chain(before.traces() if before else (), results.traces())),
        images=payload.images(side for side in (before, results) if side),
        style=Markup((_HERE / "page.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _two_runs(before: Results, after: Results, label: str) -> tuple[Analysis, list[Notice]]:
    """Returns both runs as one, in which a variant's name says which side it is from."""
    baselines = counterparts(before.analysis.arms, after.analysis.arms)
    scenarios, notes = comparable_scenarios(before, after)
    sides = ((before, label), (after, "now" if label != "now" else "current"))
    rows = [replace(row, variant=f"{row.variant} ({name})") for side, name in sides for row in side.rows]
    arms = Analysis(after.about, rows).arms
    pairs = [
        (arms[old[0], f"{old[1]} ({label})"].only(scenarios), arms[new[0], f"{new[1]} ({sides[1][1]})"].only(scenarios))
        for new, old in baselines.items()
    ]
    if alone := [arm.name for arm in arms.values() if all(arm.name != side.name for pair in pairs for side in pair)]:
        notes.append(Notice("variants_left_out", f"On one side only, and so not compared: {'; '.join(alone)}."))
    metadata = replace(
        after.about,
        labelled=(),
        variants={f"{key} ({name})": text for side, name in sides for key, text in side.about.variants.items()},
        warm_ups=tuple(
            replace(cost, variant=f"{cost.variant} ({name})") for side, name in sides for cost in side.about.warm_ups
        ),
    ).with_notices([Notice(each.code, f"{each} ({name})") for side, name in sides for each in side.about.notices])
    return Analysis(metadata, rows, pairs), notes


def _details(analysis: Analysis) -> Iterator[tables.Table]:
    yield from (tables.costs(analysis), tables.reading(analysis), parse_errors.table(analysis.summaries))
    if analysis.metrics and not analysis.about.stopped_early:
        for metric in analysis.metrics:
            table = tables.effects(analysis, metric)
            if metric is analysis.metrics[0] or metric.name in analysis.about.measures or set(table.tones) - {"plain"}:
                yield table


def _pools(before: Results | None, results: Results) -> list[list[int]]:
    """Returns, for each episode, the positions of its own pool's tips among all the tips."""
    found, first = [], 0
    for side in filter(None, (before, results)):
        pools: dict[Any, list[int]] = defaultdict(list)
        for place, tip in enumerate(side.tips, first):
            pools[tip.pool].append(place)
        found += [pools.get((row.model, row.variant, row.trial), []) for row in side.rows]
        first += len(side.tips)
    return found if first else []


def _index(analysis: Analysis, tips: list[TipOrigin], pools: list[list[int]]) -> dict[str, Any]:
    arms = {key: place for place, key in enumerate(analysis.arms)}
    places = {arm.name: place for place, arm in enumerate(analysis.arms.values())}
    scenarios = {name: place for place, name in enumerate(dict.fromkeys(row.scenario for row in analysis.rows))}
    others = {places[b.name]: places[a.name] for a, b in reversed(analysis.sides)}
    for a, b in [
        (each.a, each.b) for each in analysis.comparisons and [sentences.leading(analysis.comparisons)]
    ] + analysis.sides:
        others.setdefault(places[a.name], places[b.name])
    return {
        "arms": [
            {
                "name": arm.id,
                "short": arm.name,
                "other": others.get(place),
                "about": analysis.about.variants.get(key[1], ""),
            }
            for place, (key, arm) in enumerate(analysis.arms.items())
        ],
        "sides": [(places[a.name], places[b.name]) for a, b in analysis.sides],
        "scenarios": list(scenarios),
        "stops": sentences.stop_words(analysis.about),
        "block": payload.BLOCK,
        "tips": tips,
        "pools": pools,
        "episodes": [
            payload.index_entry(row, arms[row.model, row.variant], scenarios[row.scenario]) for row in analysis.rows
        ],
    }
