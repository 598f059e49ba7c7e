"""Puts the page together."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TypeVar

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from msgspec.structs import replace

from harness.common.errors import ConfigError, Where
from harness.common.files import read_text, shown
from harness.common.phrases import counted
from harness.improve.snapshot import edits_between
from harness.improve.why import why
from harness.report import comparison_tables, dataset_tables, sentences, tables, tags
from harness.report.gate import TONES, GateSummary
from harness.report.html import parse_errors, payload
from harness.report.html.index import index_of
from harness.report.html.variants import variants_of
from harness.report.optimized import OptimizeSummary
from harness.report.printable import printable
from harness.report.table import Table
from harness.runs import folder
from harness.runs.analysis import Analysis
from harness.runs.folder import Results
from harness.runs.history import earlier_runs
from harness.runs.judging import JUDGE_UNCHECKED
from harness.runs.matching import aligned, comparable_scenarios, counterparts
from harness.runs.metadata import RunMetadata
from harness.runs.since_last import SinceLast, since
from harness.stats.planning import CRITICAL_TRIALS
from harness.types import Notice

_Summary = TypeVar("_Summary")
_HERE = Path(__file__).parent
_MOST_COMPARISONS = 40
_MOST_EXPLAINED = 24
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.MULTILINE)


@dataclass(frozen=True)
class Served:
    """Holds what `harness view` adds to the page."""

    links: Sequence[tuple[str, str]]  # the words and the address of each
    status: str = ""  # an address whose text changes when the run does
    version: str = ""  # the text that it has now
    progress: str = ""  # how far a run in progress is
    notices: Sequence[Notice] = ()


@dataclass(frozen=True)
class Subject:
    """Holds all that a page shows."""

    results: Results
    before: Results | None = None  # each variant is then set against its counterpart in that run
    gate: GateSummary | None = None
    since: SinceLast | None = None
    diff: Sequence[str] = ()  # of the project's files, since the last run
    served: Served | None = None
    names: tuple[str, str] = ("before", "now")  # of the two runs
    optimized: OptimizeSummary | None = None


def _stored(path: Path, kind: type[_Summary], command: str) -> _Summary:
    try:
        return msgspec.json.decode(read_text(path, None), type=kind)
    except msgspec.DecodeError:
        raise ConfigError(Where(shown(path)), f"this is not the result of {command}. Run {command} again.") from None


def subject_in(run: Path) -> Subject:
    """Returns the run or the gate that a folder holds."""
    results = folder.load(run)
    if (run / folder.GATE).exists():
        before = folder.load(run / folder.BASELINE) if (run / folder.BASELINE).exists() else None
        return Subject(results, before, _stored(run / folder.GATE, GateSummary, "the gate"))
    if (run / folder.OPTIMIZE).exists():
        return Subject(results, optimized=_stored(run / folder.OPTIMIZE, OptimizeSummary, "optimize"))
    if not (earlier := next(iter(earlier_runs(run)), None)):
        return Subject(results)
    agent = read_text(run / folder.AGENT, None) if (run / folder.AGENT).exists() else ""
    return Subject(results, since=since(earlier, results), diff=edits_between(earlier, agent))


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    environment.globals.update(style=Markup((_HERE / "page.css").read_text("utf-8")), tags=tags)
    return environment


@cache
def script_of(entry: str) -> tuple[Markup, str]:
    """Returns a module with all that it imports as one script, since a file on disk cannot import, and its hash."""
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        source = (_HERE / "script" / f"{name}.js").read_text("utf-8")
        for other in _IMPORT.findall(source):
            if other not in modules:
                add(other)
        modules[name] = re.sub(r"(?m)^export ", "", _IMPORT.sub("", source))

    add(entry)
    script = f"(() => {{\n'use strict';\n{''.join(modules.values())}}})();"
    return Markup(script), base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def render(subject: Subject) -> Iterator[str]:
    """Yields the page in parts."""
    results, gate, served = subject.results, subject.gate, subject.served
    before = subject.before and aligned(subject.before, results.about.tests)
    runs = [each for each in (before, results) if each]
    old_name, new_name = (gate.against, "now") if gate else subject.names
    names = old_name, new_name if new_name != old_name else "current"
    analysis, notes = _two_runs(before, results, names) if before else (results.analysis, [])
    if gate and not before:  # it compares each variant with its stored results, and none with another
        analysis = Analysis(results.about, results.rows, [])
    metadata, unit = analysis.about, sentences.unit_of(analysis)
    answer, comparisons = sentences.headline(analysis), [] if metadata.stopped_early else analysis.comparisons
    cautions = sentences.cautions(analysis)
    if gate:
        advice = gate.next_step.removesuffix(gate.next_command).strip()
        answer = sentences.Answer(TONES[gate.verdict], gate.claim, gate.error, advice=advice)
        # The gate has its own note on the judge, and the run's warnings are among the cautions already.
        cautions = [each for each in cautions if each.code != JUDGE_UNCHECKED]
        notes = [each for each in gate.notices if str(each) not in results.about.warnings]
    elif subject.optimized:
        answer = subject.optimized.answer
    elif served and served.progress:
        answer, cautions = sentences.Answer("plain", served.progress), []
    else:
        # With fewer trials this is mostly chance, and the results show it.
        notes += [note for each in comparisons[:3] for note in sentences.broken_notes(each, CRITICAL_TRIALS)]
    sources = [sentences.provenance(side.about) for side in runs if not (served and served.progress)] or [""]
    failing = [each for each in why(analysis, chain.from_iterable(each.traces() for each in runs)) if each.failed]
    earlier = gate.earlier if gate else subject.since.scenarios if subject.since else []
    ids, (script, script_hash) = {arm.name: arm.id for arm in analysis.arms.values()}, script_of("main")
    charts, details, is_talk = [], list(_details(analysis, ids)), not tables.is_single_reply(analysis)
    is_judged = bool(gate or subject.optimized)  # it has one verdict, which a chart or a further test could deny
    if not (is_judged or metadata.sequential):
        from harness.report.html.gallery import gallery  # matplotlib takes a second to load

        charts = gallery(analysis)
    return (
        templates()
        .get_template("page.html.j2")
        .generate(
            metadata=metadata,
            question=_question(subject, metadata),
            optimized=subject.optimized,
            answer=answer,
            choice=sentences.best_and_cheapest(analysis),
            sizes=[
                counted(len(results.analysis.arms), "variant") + (", before and now" if before else ""),
                counted(len({row.scenario for row in analysis.rows}), unit),
                counted(len(analysis.rows), "episode"),
            ],
            source=sources[0] if len(set(sources)) == 1 else f"Before: {sources[0]} Now: {sources[1]}",
            conventions=[*map(str, sentences.conventions(analysis)), sentences.lack_of_latency(analysis)],
            cautions=list(
                {str(each): each for each in (*(served.notices if served else ()), *cautions, *notes)}.values()
            ),
            gate=gate,
            served=served,
            since=subject.since and sentences.since_last(subject.since, unit, "the last run that differed"),
            has_moved=bool(earlier),
            diff=subject.diff,
            main_metric=next(iter(analysis.metrics), None),
            variants=variants_of(
                analysis, chain.from_iterable(each.lines() for each in runs), with_verdicts=not is_judged
            ),
            failing=failing[:_MOST_EXPLAINED],
            grown=comparison_tables.grown_causes(analysis.sides),
            ids=ids,
            breakdown=[
                dataset_tables.slices(analysis),
                dataset_tables.accuracy(analysis),
                dataset_tables.classes(analysis),
                *dataset_tables.confusion_matrices(analysis),
                tables.crosstab(analysis),
                tables.measures(analysis),
            ],
            charts=charts,
            tests=[]
            if is_judged
            else [comparison_tables.against_baseline(comparisons), comparison_tables.other_findings(comparisons)],
            details=details,
            comparisons=[
                ("", comparison_tables.side_by_side(each))
                if is_judged
                else (
                    " ".join(sentences.answer_for(each)[1:4]),
                    comparison_tables.every_metric(each, with_stops=is_talk),
                )
                for each in comparisons[:_MOST_COMPARISONS]
            ],
            left_out=max(0, len(comparisons) - _MOST_COMPARISONS),
            has_stops=is_talk and metadata.has_goal and metadata.origin == "recorded",
            index=payload.packed(index_of(analysis, runs, earlier, "the baseline" if gate else "the last run")),
            blocks=payload.blocks(chain.from_iterable(each.traces() for each in runs)),
            images=payload.images(runs),
            script=script,
            script_hash=script_hash,
        )
    )


def _question(subject: Subject, metadata: RunMetadata) -> str:
    if subject.gate:
        return f"Has {metadata.experiment} got worse than in {subject.gate.against}?"
    return "Is the search's winner better on scenarios that it never saw?" if subject.optimized else metadata.question


def _two_runs(before: Results, after: Results, names: tuple[str, str]) -> tuple[Analysis, list[Notice]]:
    """Returns both runs as one, in which a variant's name says which side it is from."""
    baselines = counterparts(before.analysis.arms, after.analysis.arms)
    scenarios, notes = comparable_scenarios(before, after)
    sides = ((before, names[0]), (after, names[1]))
    rows = [replace(row, variant=f"{row.variant} ({name})") for side, name in sides for row in side.rows]
    arms = Analysis(after.about, rows).arms
    pairs = [
        (arms[old[0], f"{old[1]} ({names[0]})"].only(scenarios), arms[new[0], f"{new[1]} ({names[1]})"].only(scenarios))
        for new, old in baselines.items()
    ]
    if alone := [arm.name for arm in arms.values() if all(arm.name != side.name for pair in pairs for side in pair)]:
        notes.append(Notice("variants_left_out", f"On one side only, and so not compared: {'; '.join(alone)}."))
    if before.about.evidence or after.about.evidence:
        notes.append(Notice("stopped_early", "A run stopped once it was decided, which can exaggerate a difference."))
    metadata = replace(
        after.about,
        labelled=(),
        evidence=None,  # which is about two variants of one run
        variants={f"{key} ({name})": text for side, name in sides for key, text in side.about.variants.items()},
        warm_ups=tuple(
            replace(cost, variant=f"{cost.variant} ({name})") for side, name in sides for cost in side.about.warm_ups
        ),
    ).with_notices([Notice(each.code, f"{each} ({name})") for side, name in sides for each in side.about.notices])
    return Analysis(metadata, rows, pairs), notes


def _details(analysis: Analysis, ids: dict[str, str]) -> Iterator[Table]:
    yield from (tables.overview(analysis), tables.costs(analysis))
    if any(each.replies and each.replies.faults for each in analysis.summaries):
        yield from (tables.reading(analysis), parse_errors.table(analysis.summaries, ids))
    yield from (tables.agreement(analysis), tables.corrected_differences(analysis))
    yield from (tables.warm_ups(analysis), tables.auxiliary(analysis))
    if analysis.metrics and not analysis.about.stopped_early:
        for metric in analysis.metrics:
            table = comparison_tables.effects(analysis, metric)
            if metric is analysis.metrics[0] or metric.name in analysis.about.measures or set(table.tones) - {"plain"}:
                yield table
