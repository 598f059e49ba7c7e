"""An episode as a row of episodes.csv."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from harness.core.json_data import as_text
from harness.core.trace import Episode, Reply, Trace
from harness.models.prices import cost, list_price
from harness.project.scenario import Scenario
from harness.project.settings import Price
from harness.results.about import About, ModelFacts
from harness.scoring.details import Details, describe
from harness.scoring.metrics import BUILT_IN, Better, Row
from harness.scoring.verdict import Verdict, own_turns, verdict_of
from harness.stats.arms import levels_in

if TYPE_CHECKING:
    from pandas import DataFrame

_FIRST = (*Episode.__struct_fields__, *Verdict.__struct_fields__)
_LAST = (*Details.__struct_fields__, "cost", "family", "trials_are_copies")
_RESERVED = {*_FIRST, *_LAST, *BUILT_IN}
_NOT_IN_A_LOG = ("goal_met", "harms", "surplus_turns", "user_answers", "unanswered_messages", "correction_calls")


def column_for_measure(name: str) -> str:
    return f"measure_{name}" if name in _RESERVED else name


def measures_of(scenarios: Iterable[Scenario]) -> dict[str, Better | None]:
    measures: dict[str, Better | None] = {}
    for name, measure in (item for scenario in scenarios for item in scenario.file.measures.items()):
        column = column_for_measure(name)
        measures[column] = measures.get(column) or measure.better
    return measures


def row_of(trace: Trace, about: About) -> Row:
    episode = trace.episode
    model = about.models[episode.model]
    row = asdict(episode) | asdict(verdict_of(trace)) | asdict(describe(trace))
    for column in ("harms", "fault_kinds"):
        row[column] = ";".join(row[column])
    row |= {"success": int(row["success"]), "goal_met": int(row["goal_met"])}
    if trace.ending.kind == "unknown":
        row |= dict.fromkeys(_NOT_IN_A_LOG) | {"success": _cell(trace.logged_success)}
        row |= dict.fromkeys(["mixed_replies", *([] if trace.options else ["invalid_calls"])])
    row["cost"] = cost_of([turn.reply for turn in own_turns(trace)], model)
    row["family"] = about.families.get(episode.scenario, episode.scenario)
    row["trials_are_copies"] = int(model.trials_are_copies)
    for name, value in trace.measures.items():
        row[column_for_measure(name)] = _cell(value)
    return row


def cost_of(replies: Iterable[Reply], model: ModelFacts) -> float | None:
    """By the name that the server answered with, since a base URL can put any model behind any name."""
    stated, total = Price(input=model.price[0], output=model.price[1]) if model.price else None, 0.0
    for reply in replies:
        price = stated or list_price(reply.model or model.parameters.get("model", ""), reply.created)
        if (dollars := cost(price, reply.prompt_tokens, reply.completion_tokens)) is None:
            return None
        total += dollars
    return round(total, 10)


def _cell(value: Any) -> Any:
    return int(value) if isinstance(value, bool) else as_text(value) if isinstance(value, dict | list) else value


def frame_of(rows: Sequence[Row], about: About) -> "DataFrame":
    """Every column holds Python objects, so that a whole number stays one beside an unknown."""
    import pandas as pd

    levels = {variant: levels_in(variant) for variant in dict.fromkeys(row["variant"] for row in rows)}
    columns = {name: [row.get(name) for row in rows] for name in _FIRST}
    for factor in dict.fromkeys(factor for chosen in levels.values() for factor in chosen):
        name = f"factor_{factor}" if factor in _RESERVED or factor in about.measures else factor
        columns[name] = [levels[row["variant"]].get(factor) for row in rows]
    columns |= {name: [row.get(name) for row in rows] for name in (*about.measures, *_LAST)}
    return pd.DataFrame(columns, dtype=object)


def csv_of(rows: Sequence[Row], about: About) -> bytes:
    frame = frame_of(rows, about).rename(columns=_inert)
    for name in frame:
        if unsafe := {
            text: _inert(text) for text in set(frame[name]) if isinstance(text, str) and _inert(text) != text
        }:
            frame[name] = frame[name].replace(unsafe)
    return frame.to_csv(index=False, lineterminator="\n").encode()


def _inert(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = text.replace("\r", "\n").replace("\0", "")
    return f"'{text}" if text.startswith(("\t", "\n")) or text.lstrip().startswith(("=", "+", "-", "@")) else text
