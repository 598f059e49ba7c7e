"""The metrics. Each is declared here once, and so becomes a column, a comparison and a name for gate rules."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

from harness.common.errors import HarnessError, suggest
from harness.config.classes import LABEL
from harness.scorers import stopping
from harness.scorers.row import Better, Metric, Row
from harness.scorers.stopping import own_calls, own_turns
from harness.types import JUDGE, USER, Call, Trace, Turn

HARM = "harm:"
CHECK = "check:"
SCORE = "score:"
SHAPE = ("depth", "batch_width", "longest_chain")
# Where the second column shows that there was a chance of the first, none at all is a result.
_COULD_HAVE_HAPPENED = {"failed_executions": "executions", "user_answers": "unanswered_messages"}
_SEEN_FROM_OUTSIDE = {"user_answers", "unanswered_messages", "user_calls", "user_quit", "judge_calls"}
_COSTS = re.compile(r"(?:^|_)(?:tokens|calls|turns|steps|cost|latency|seconds|duration)(?:_(?:ms|s|usd|used|total))?$")


def _column(name: str) -> Callable[[Row], float | None]:
    return lambda row: value if isinstance(value := row.cell(name), (int, float)) else None


def _stop(name: str, label: str, better: Better = "lower", goal_met: int | None = None) -> Metric:
    def read(row: Row) -> float | None:
        if row.stop in (None, "unknown") or (goal_met is not None and row.goal_met is None):
            return _column(name)(row)  # a table may have it as a column of its own
        return row.ending in ("overran", "lost") if name == "never" else row.ending == name

    return Metric(name, label, "rate", better, read)


def _harm(name: str | None) -> Metric:
    def read(row: Row) -> float | None:
        if row.harms is None:
            return None
        return name in row.harms if name else bool(row.harms)

    return Metric(
        HARM + name if name else "harms", f"harm: {name.replace('_', ' ')}" if name else "harms", "rate", "lower", read
    )


def _tokens(row: Row) -> float | None:
    parts = row.cell("prompt_tokens"), row.cell("completion_tokens")
    return row.cell("tokens") if None in parts else sum(parts)


def _accuracy(row: Row) -> float | None:
    return _column("accuracy")(row) if row.label is None else row.predicted == row.label


def latency_of(trace: Trace) -> float | None:
    """Returns the seconds of the agent's model calls, or None if the recording does not hold them all."""
    seconds = [turn.reply.seconds for turn in own_turns(trace)]
    return round(sum(filter(None, seconds)), 3) if seconds and None not in seconds else None


class OwnSteps(NamedTuple):
    """A trace, with the turns and calls that the model made, which those of `given` are not."""

    trace: Trace
    turns: list[Turn]
    calls: list[Call]


_Batches = dict[int | None, dict[int, list[Call]]]
Count = Callable[[OwnSteps], int | None]
SUCCESS = Metric("success", "success", "rate", "higher", _column("success"))
BUILT_IN: dict[str, Metric] = {}
COUNTS: dict[str, Count] = {}
UNKNOWN_IN_LOGS: set[str] = set()


def _declare(*metrics: Metric) -> None:
    BUILT_IN.update({metric.name: metric for metric in metrics})


def column(
    compared_as: Literal["any", "count", "number"] | None = None,
    *,
    label: str = "",
    better: Better | None = "lower",
    in_logs: bool = True,
) -> Callable[[Count], Count]:
    """Declares a column that has the function's name. With `compared_as`, it is also a metric.

    "any" compares the share of episodes in which it is above 0. `in_logs` is false if an imported log cannot tell it.
    """

    def declare(count: Count) -> Count:
        name, read = count.__name__, _column(count.__name__)
        COUNTS[name] = count
        if not in_logs:
            UNKNOWN_IN_LOGS.add(name)
        if compared_as == "any":
            _declare(Metric(name, label or name.replace("_", " "), "rate", better, partial(_is_above_zero, name)))
        elif compared_as:
            _declare(Metric(name, label or name.replace("_", " "), compared_as, better, read))
        return count

    return declare


def _is_above_zero(name: str, row: Row) -> float | None:
    return None if (count := row.cell(name)) is None else count > 0


def counts_of(trace: Trace) -> dict[str, int | None]:
    steps = OwnSteps(trace, own_turns(trace), own_calls(trace))
    counts = {name: count(steps) for name, count in COUNTS.items()}
    return counts | dict.fromkeys(counts.keys() - _SEEN_FROM_OUTSIDE) if trace.answers_only else counts


# Reports list the metrics in the order in which they are declared.
_declare(
    SUCCESS,
    Metric("accuracy", "accuracy", "rate", "higher", _accuracy),
    Metric("goal_met", "goal met", "rate", "higher", _column("goal_met")),
    _stop("on_time", "stopping on time", "higher"),
    _stop("early", "stopping early"),
    _stop("late", "stopping late"),
    _stop("never", "never stopping"),
    _stop("overran", "never stopping, goal met", goal_met=1),
    _stop("lost", "never stopping, goal not met", goal_met=0),
    _harm(None),
)


@column("any", in_logs=False)
def surplus_turns(steps: OwnSteps) -> int:
    return len(stopping.surplus_turns(steps.trace))


@column("any")
def parse_failures(steps: OwnSteps) -> int:
    return sum(turn.status == "unreadable" for turn in steps.turns)


@column("any")
def repaired_replies(steps: OwnSteps) -> int:
    return sum(turn.status == "repaired" for turn in steps.turns)


@column("any")
def invalid_calls(steps: OwnSteps) -> int:
    return sum(call.outcome == "invalid" for call in steps.calls)


@column("any", label="calls that a tool refused", in_logs=False)
def refused_calls(steps: OwnSteps) -> int:
    return sum(call.simulated and call.outcome == "failed" for call in steps.calls)


@column("any", label="the user quit with the goal unmet")
def user_quit(steps: OwnSteps) -> int | None:
    return int(steps.trace.user_quit and not steps.trace.goal_met) if user_calls(steps) else None


@column("any", in_logs=False)
def mixed_replies(steps: OwnSteps) -> int:
    return sum(turn.mixed for turn in steps.turns)


@column("any")
def failed_executions(steps: OwnSteps) -> int:
    return sum(not turn.execution.ok for turn in steps.turns if turn.execution)


@column("any", label="questions to the user", better=None, in_logs=False)
def user_answers(steps: OwnSteps) -> int:
    return sum(turn.user is not None for turn in steps.turns)


@column("count")
def model_calls(steps: OwnSteps) -> int:
    return len(steps.turns)


@column("count")
def tool_calls(steps: OwnSteps) -> int:
    return sum(call.simulated for call in steps.calls)


_declare(Metric("tokens", "tokens", "count", "lower", _tokens))


@column("count")
def prompt_tokens(steps: OwnSteps) -> int | None:
    return _total([usage.prompt_tokens for turn in steps.turns for usage in turn.reply.usages])


@column("count")
def completion_tokens(steps: OwnSteps) -> int | None:
    return _total([usage.completion_tokens for turn in steps.turns for usage in turn.reply.usages])


LATENCY = Metric("latency", "latency", "count", "lower", _column("latency"))
_declare(Metric("cost", "cost", "count", "lower", _column("cost")), LATENCY)
PERCENTILES = {
    "latency_p50": replace(LATENCY, name="latency_p50", label="median latency", quantile=0.5),
    "latency_p95": replace(LATENCY, name="latency_p95", label="95th percentile of latency", quantile=0.95),
}
"""These describe a whole variant, so a gate can bound them, and no test compares them."""


@column("number", better=None)
def depth(steps: OwnSteps) -> int:
    depths: dict[int | None, int] = {None: 0}
    for turn in steps.trace.turns:
        depths[turn.id] = 0 if turn.parent is None else depths[steps.trace.calls[turn.parent].turn] + 1
    return max((depths[turn.id] for turn in steps.turns), default=0)


@column("number", better=None)
def batch_width(steps: OwnSteps) -> int:
    return max((len(batch) for own in _batches(steps).values() for batch in own.values()), default=0)


@column("number", better=None)
def longest_chain(steps: OwnSteps) -> int:
    """Counts the calls that had to wait for one another. Those of one batch count as the longest among them."""
    return _chain_below(None, steps.trace.turns_by_parent(), _batches(steps))


def _chain_below(parent: int | None, taken: Mapping[int | None, list[Turn]], batches: _Batches) -> int:
    own = [batch for turn in taken.get(parent, ()) for batch in batches.get(turn.id, {}).values()]
    return sum(max(1 + _chain_below(call.id, taken, batches) for call in batch) for batch in own)


@column(in_logs=False)
def correction_calls(steps: OwnSteps) -> int:
    return sum(turn.status == "unreadable" for own in steps.trace.turns_by_parent().values() for turn in own[:-1])


@column()
def executions(steps: OwnSteps) -> int:
    return sum(bool(turn.execution) for turn in steps.turns)


@column(in_logs=False)
def unanswered_messages(steps: OwnSteps) -> int:
    return sum(turn.unanswered for turn in steps.turns)


@column()
def tips_used(steps: OwnSteps) -> int:
    return len(steps.trace.tips)


@column()
def user_calls(steps: OwnSteps) -> int:
    return sum(call.channel == USER for call in steps.trace.auxiliary)


@column()
def judge_calls(steps: OwnSteps) -> int:
    return sum(call.channel == JUDGE for call in steps.trace.auxiliary)


def _total(counts: list[int | None]) -> int | None:
    """One missing count makes the total unknown."""
    known = [count for count in counts if count is not None]
    return sum(known) if len(known) == len(counts) else None


def _batches(steps: OwnSteps) -> _Batches:
    """Returns the calls that were made, by their turn and then by their batch."""
    batches: dict[int | None, dict[int, list[Call]]] = defaultdict(dict)
    for call in steps.calls:
        if call.outcome not in ("invalid", "dropped"):
            batches[call.turn].setdefault(call.batch, []).append(call)
    return batches


def metric_named(name: str, rows: Sequence[Row], measures: Mapping[str, Better | None]) -> Metric:
    """Returns a built-in metric, one harm as "harm:NAME", a measure, or any other column of numbers."""
    if name.startswith(HARM):
        return _harm(name.removeprefix(HARM))
    if name.startswith(SCORE) and name in measures:
        return Metric(name, name.replace("_", " ").replace(SCORE, "score: "), "score", "higher", _column(name))
    if name in PERCENTILES and name not in measures:
        return PERCENTILES[name]
    built_in = None if name in measures else BUILT_IN.get(name)
    metric = built_in or Metric(
        name,
        name.replace("_", " ").replace(CHECK, "check: "),
        "number",
        "higher" if name.startswith(CHECK) else measures.get(name),
        _column(name),
    )
    values = set(metric.values(rows))
    if built_in:
        return replace(metric, kind="number") if metric.kind == "rate" and not values <= {0, 1} else metric
    if not values and name not in measures:
        columns = [
            key
            for row in rows[:100]
            for key in (*Row.__struct_fields__, *row.counts, *row.others)
            if _column(key)(row) and not key.startswith("trial")
        ]
        columns = [*(HARM + harm for harm in _harms_in(rows)), *columns]
        known = [key for key, other in BUILT_IN.items() if other.values(rows[:100])]
        raise HarnessError(
            f'There is no metric "{name}". {suggest(name, dict.fromkeys([*known, *measures, *columns]))}'
        )
    if values <= {0, 1}:
        return replace(metric, kind="rate")
    if name not in measures and _COSTS.search(name) and min(values) >= 0:
        return replace(metric, kind="count", better="lower", guessed=True)
    return metric


def _harms_in(rows: Sequence[Row]) -> list[str]:
    return sorted({name for row in rows for name in row.harms or ()})


def metrics_of(rows: Sequence[Row], measures: Mapping[str, Better | None]) -> list[Metric]:
    """Returns the metrics that these rows know, success first, without those that are all zero or repeat another."""
    harms = _harms_in(rows)
    names = list(dict.fromkeys([*BUILT_IN, *measures, *(HARM + name for name in harms if len(harms) > 1)]))
    if not any(row.cell("depth") or (row.cell("batch_width") or 0) > 1 for row in rows):
        names = [name for name in names if name not in SHAPE]
    if any(row.label is not None for row in rows):  # the accuracy is the rate of that check
        names = [name for name in names if name != CHECK + LABEL]
    found = [metric_named(name, rows, measures) for name in names]
    kept = {SUCCESS.name, "accuracy", *measures}
    kept |= {name for name, chance in _COULD_HAVE_HAPPENED.items() if any(row.cell(chance) for row in rows)}
    return [metric for metric in found if (values := metric.values(rows)) and (any(values) or metric.name in kept)]
