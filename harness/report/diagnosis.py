"""Prints the results of `why`, `try` and `blame`."""

import textwrap
from typing import Any

from harness.common.phrases import and_more, counted
from harness.common.platforms import command_line
from harness.gate.blame import Blame
from harness.improve.trying import TryPair, TryResult
from harness.improve.why import Failing
from harness.report.dataset_tables import confusion_words
from harness.report.table import Table
from harness.report.terminal import Terminal
from harness.scorers.causes import cause_of
from harness.scorers.stopping import own_turns
from harness.types import Notice, Trace

_MOST_CAUSES = 5
_MOST_SHOWN = 5
_LONGEST_REPLY = 300
HINT = "This is a hint and not a verdict: these episodes were picked, and are few."


def _brief(text: str) -> str:
    return (
        textwrap.shorten(text, _LONGEST_REPLY, placeholder=" ...")
        if " " in text
        else text[:_LONGEST_REPLY] or "(empty)"
    )


def print_why(terminal: Terminal, variants: list[Failing], run: str, experiment: str | None) -> None:
    """`experiment` is None where there is none to try an edit on."""
    for each in variants:
        errors = f" {counted(each.errors, 'more episode')} ended in an error." if each.errors else ""
        several = ", some for more than one cause" if sum(one.count for one in each.causes) > each.failed else ""
        terminal.wrapped(
            f"{each.name}: {each.failed:,} of {counted(each.episodes, 'episode')} failed{several}.{errors}", "bold"
        )
        for ranked in each.causes if len(variants) == 1 else each.causes[:_MOST_CAUSES]:
            example, places = ranked.example, ranked.scenarios
            terminal.wrapped(f"{ranked.count:>5,}  {ranked.sentence} ({ranked.cause})", indent=7)
            turn = f", turn {example.turn}: {_brief(example.reply)}" if example.turn else "."
            lines = [
                f"In {and_more(', '.join(places[:3]), len(places[3:]))}.",
                f"{example.scenario}, trial {example.trial}{turn}",
            ]
            for line, style in (*((line, "dim") for line in lines), (ranked.hint, "green")):
                terminal.wrapped(line and " " * 7 + line, style, indent=7)
        if len(variants) > 1 and (rest := each.causes[_MOST_CAUSES:]):
            terminal.wrapped(f"{sum(ranked.count for ranked in rest):>5,}  Other causes, which --variant lists.")
        if each.confusions:
            terminal.wrapped(f"  Commonest confusions: {'; '.join(map(confusion_words, each.confusions))}.", indent=2)
        terminal.line()
    if worst := max((each for each in variants if each.causes), key=lambda each: each.causes[0].count, default=None):
        example = worst.causes[0].example
        words = ["--variant", worst.variant, "--scenario", example.scenario, "--trial", str(example.trial)]
        terminal.line(f"To read one:  {command_line('harness', 'show', run, *words)}")
        if experiment:
            terminal.line(f"After an edit:  {command_line('harness', 'try', experiment, '--failed', *words[:2])}")


def _telling_reply(trace: Trace, from_turn: int) -> str:
    """Returns the first reply that is new, or else the one that decided the episode."""
    turns, cause = own_turns(trace), cause_of(trace)
    if from_turn > 1:
        turns = turns[from_turn - 1 : from_turn]
    elif cause and cause.turn is not None:
        turns = [trace.turns[cause.turn]]
    return turns[-1].reply.message.as_written() if turns else ""


def _outcome(trace: Trace) -> str:
    cause = cause_of(trace)
    return "error" if trace.ending.kind == "error" else cause.name if cause else "success"


def tried_as_json(tried: TryResult) -> dict[str, Any]:
    def side(trace: Trace) -> dict[str, Any]:
        return {"outcome": _outcome(trace), "replies": [turn.reply.message.as_written() for turn in own_turns(trace)]}

    return {
        "note": HINT,
        "failed": tried.counts(had_failed=True),
        "passed": tried.counts(had_failed=False),
        "episodes": [
            {"episode": each.stored.episode, "was": _outcome(each.stored), "old": side(each.old), "new": side(each.new)}
            for each in tried.episodes
        ],
    }


def print_tried(terminal: Terminal, tried: TryResult, gate_command: str) -> None:
    def interest(each: TryPair) -> tuple[bool, bool]:
        old, new = _outcome(each.old), _outcome(each.new)
        return old != "success" or new == "success", old == new

    for each in sorted(tried.episodes, key=interest)[:_MOST_SHOWN]:
        terminal.wrapped(f"{each.stored.episode} (was {_outcome(each.stored)})", "bold")
        for label, trace in (("old", each.old), ("new", each.new)):
            terminal.wrapped(
                f"  {label}  {_outcome(trace)}: {_brief(_telling_reply(trace, tried.from_turn))}", indent=7
            )
    groups = {"had failed": tried.counts(had_failed=True), "had passed": tried.counts(had_failed=False)}
    rows = [
        [name, *(f"{own[side]} of {own['episodes']}" for side in ("old", "new"))]
        for name, own in groups.items()
        if own["episodes"]
    ]
    terminal.table(Table("Successes in the new trials", ["episodes that", "old prompt", "new prompt"], rows))
    terminal.line()
    terminal.notes(
        []
        if tried.is_edited
        else [Notice("nothing_edited", "Nothing was edited since the last run, so any difference is chance.")]
    )
    terminal.wrapped(HINT)
    terminal.line(f"For a verdict:  {gate_command}")


def print_blame(terminal: Terminal, blame: Blame, gate_command: str) -> None:
    cost = f"It took {counted(blame.episodes, 'episode')}, with {counted(blame.live_calls, 'live call')}."
    if not (hunk := blame.hunk):
        terminal.wrapped(
            (
                f"No single hunk found among {blame.hunks}. Several may each cause the regression, or it is too small "
                f"to locate. {cost}"
            ),
            "bold",
        )
        return
    terminal.line(f"{hunk.file}:{hunk.line}", "bold")
    for sign, text, style in (("-", hunk.removed, "red"), ("+", hunk.added, "green")):
        for line in text.splitlines():
            terminal.line(sign + line, style)
    terminal.wrapped(
        f"Of {counted(blame.hunks, 'hunk')}, this one caused the regression: in fresh pairs, reverting it helped "
        f"{blame.wins} times and hurt {blame.losses}. {cost}"
    )
    terminal.line(f"Revert it, and confirm the rest:  {gate_command}")
