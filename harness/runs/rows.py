"""An episode as a row of episodes.csv."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from harness.common.json_data import as_text
from harness.config.scenario import Scenario
from harness.config.settings import Price, repeats_itself
from harness.models.prices import cost
from harness.runs.metadata import ModelFacts, RunMetadata, StatedPrice
from harness.scorers.causes import causes_of
from harness.scorers.metrics import BUILT_IN, CHECK, COUNTS, SCORE, UNKNOWN_IN_LOGS, counts_of, latency_of
from harness.scorers.row import Better, Row
from harness.scorers.stopping import own_turns, stop_label, succeeds, user_kept_talking
from harness.stats.arms import levels_in
from harness.stats.classification import name_of_other
from harness.types import Reply, Trace, Usage

if TYPE_CHECKING:
    from pandas import DataFrame


# The order of the released columns. The factors and measures stand between the two, and any new column at the end.
_FIRST = (
    *("experiment", "model", "variant", "scenario", "trial", "stop", "success", "goal_met", "harms", "surplus_turns"),
    *("model_calls", "tool_calls", "parse_failures", "repaired_replies", "invalid_calls", "mixed_replies"),
    *("prompt_tokens", "completion_tokens"),
)
_LAST = (
    *("end_reason", "fault_kinds", "correction_calls", "executions", "failed_executions", "user_answers"),
    *(
        "unanswered_messages",
        "depth",
        "batch_width",
        "longest_chain",
        "tips_used",
        "cost",
        "family",
        "trials_are_copies",
    ),
)
# A project may already use the name of a later column. The project's own then takes its place.
_LATER = ("refused_calls", "user_quit", "user_calls", "judge_calls", "cause", "latency")
_RESERVED = {*_FIRST, *_LAST, *(BUILT_IN.keys() - {*COUNTS, "latency", "accuracy"})}


def column_for_measure(name: str) -> str:
    return f"measure_{name}" if name in _RESERVED else name


def measures_of(scenarios: Collection[Scenario]) -> dict[str, Better | None]:
    """The further columns of a run: its checks, their scores and its measures."""
    measures: dict[str, Better | None] = {CHECK + name: "higher" for scenario in scenarios for name in scenario.checks}
    measures |= {
        SCORE + name: "higher" for each in scenarios for name, check in each.checks.items() if check.min is not None
    }
    for name, measure in (item for scenario in scenarios for item in scenario.file.measures.items()):
        column = column_for_measure(name)
        measures[column] = measures.get(column) or measure.better
    return measures


def row_of(trace: Trace, about: RunMetadata) -> Row:
    episode, model, counts = trace.episode, about.models[trace.episode.model], counts_of(trace)
    is_logged = trace.ending.kind == "unknown" or about.origin == "imported"
    if is_logged:  # with no options, the log does not say which tools there were
        counts |= dict.fromkeys(UNKNOWN_IN_LOGS if trace.options else [*UNKNOWN_IN_LOGS, "invalid_calls"])
    causes = [cause.name for cause in causes_of(trace)]
    label, predicted = next((score.classes for score in trace.checks.values() if score.classes), (None, None))
    return Row(
        **asdict(episode),
        stop=stop_label(trace),
        success=_cell(trace.logged_success if is_logged else succeeds(trace)),
        goal_met=None if is_logged or trace.goal == "none" else int(trace.goal_met),
        harms=None if is_logged else trace.harms,
        end_reason=trace.ending.reason,
        fault_kinds=tuple(kind for turn in own_turns(trace) for kind in turn.faults),
        counts=counts,
        others={column_for_measure(name): _cell(value) for name, value in trace.measures.items()}
        | {CHECK + name: int(grade.passed) for name, grade in trace.checks.items()}
        | {SCORE + name: float(grade.value) for name, grade in trace.checks.items() if grade.min is not None},
        latency=latency_of(trace),
        label=label,
        predicted=predicted,
        cost=cost_of([turn.reply for turn in own_turns(trace)], model, trace.side_usage, about.prices),
        family=about.families.get(episode.scenario, episode.scenario),
        cause=causes[0] if causes else "",
        further_causes=tuple(causes[1:]),
        user_kept_talking=user_kept_talking(trace),
        trials_are_copies=_is_a_copy(trace, model),
    )


def cost_of(
    replies: Iterable[Reply],
    model: ModelFacts,
    side_usage: Iterable[Usage] = (),
    prices: Mapping[str, StatedPrice] = {},
) -> float | None:
    """By the name that the server answered with, since a base URL can put any model behind any name."""
    own = (*model.price, model.cached_price) if model.price else None
    asked_for, total = model.parameters.get("model", ""), 0.0
    turns = [
        (usage, own if asked_for else _stated_for(usage.model or "", prices))
        for reply in replies
        for usage in reply.usages
    ]
    for usage, stated in (*turns, *((usage, prices.get(usage.model or "")) for usage in side_usage)):
        usage = replace(usage, model=usage.model or asked_for, provider=usage.provider or model.provider)
        if (dollars := cost(usage, _price(stated))) is None:
            return None
        total += dollars
    return round(total, 10)


def _stated_for(answered_as: str, prices: Mapping[str, StatedPrice]) -> StatedPrice | None:
    """A server often answers with the date of the model's version after the name that was asked for."""
    return prices.get(answered_as) or prices.get(re.sub(r"[-@]\d[\d-]{3,}$", "", answered_as))


@cache
def _price(stated: StatedPrice | None) -> Price | None:
    return stated and Price(input=stated[0], output=stated[1], cached_input=stated[2])


def _is_a_copy(trace: Trace, model: ModelFacts) -> bool:
    """Whether every request that was sent, with the experiment's parameters over the agent's, fixed its reply."""
    if trace.ran_as_command:  # the trace has the parameters that were sent
        return bool(trace.samplings) and all(map(repeats_itself, trace.samplings))
    if model.trials_are_copies:
        return True
    sent = trace.samplings or tuple(trace.options.values())
    return bool(sent) and all(repeats_itself(options | model.parameters) for options in sent)


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return int(value)
    if isinstance(value, tuple):
        return ";".join(value)
    return as_text(value) if isinstance(value, (dict, list)) else value


def _columns(rows: Sequence[Row], about: RunMetadata) -> dict[str, list[Any]]:
    levels = {variant: levels_in(variant) for variant in dict.fromkeys(row.variant for row in rows)}
    columns = {name: [_cell(row.cell(name)) for row in rows] for name in _FIRST}
    for factor in dict.fromkeys(factor for chosen in levels.values() for factor in chosen):
        name = f"factor_{factor}" if factor in _RESERVED or factor in about.measures else factor
        columns[name] = [levels[row.variant].get(factor) for row in rows]
    columns |= {
        name: [_cell(row.cell(name)) for row in rows]
        for name in (*about.measures, *_LAST, *_LATER, *COUNTS)
        if name not in columns
    }
    if labels := {row.label for row in rows} - {None}:
        other = name_of_other(labels)
        columns.setdefault("label", [row.label for row in rows])
        columns.setdefault("predicted", [other if row.predicted == "" else row.predicted for row in rows])
    for column, values in about.slices.items():
        cells = [values.get(row.scenario) for row in rows]
        columns[column if columns.get(column, cells) == cells else f"slice_{column}"] = cells
    return columns


def frame_of(rows: Sequence[Row], about: RunMetadata) -> "DataFrame":
    import pandas as pd

    return pd.DataFrame(_columns(rows, about), dtype=object).infer_objects()


def csv_of(rows: Sequence[Row], about: RunMetadata) -> bytes:
    columns, text = _columns(rows, about), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for cells in chain([list(columns)], zip(*columns.values(), strict=True)):
        writer.writerow([_inert(cell) if isinstance(cell, str) else cell for cell in cells])
    return text.getvalue().encode()


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = text.replace("\r", "\n").replace("\0", "")
    return f"'{text}" if text.startswith(("\t", "\n")) or text.lstrip().startswith(("=", "+", "-", "@")) else text
