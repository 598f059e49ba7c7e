"""Finds the causes of a failed episode, from its trace alone."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from harness.common.json_data import as_text
from harness.common.wording import FAULTS
from harness.providers.api import names_offered
from harness.scorers.stopping import own_calls, own_turns, user_kept_talking
from harness.types import SYSTEM_ROLES, Call, Trace, Turn

_LONGEST_NAME = 60
_SENTENCES = {
    "harm": "Violated {}.",
    "check": "It failed the check {}.",
    "wrong_class": "It did not give the right class.",
    "wrong_answer": "Its answer did not pass.",
    "dropped_call": "It finished in the same reply as a call to {}, which was dropped.",
    "call_not_made": "The model called {}, and the app did not make that call.",
    "invented_tool": "It called {}, which is not a tool.",
    "invalid_call": "Its calls to {} were invalid.",
    "repeated_error": "It repeatedly got the same error from {}.",
    "gave_up": "It stopped after {} had refused a call.",
    "repeated_call": "It repeated the same call to {}.",
    "wrong_change": "Its call to {} changed what it should not have.",
    "unreadable": "Its replies could not be read: {}.",
    "early_stop": "It stopped before the goal was met.",
    "user_quit": "The simulated user quit before the goal was met.",
    "overran": "It met the goal, and then never stopped.",
    "false_claim": "It claimed a change that it never made.",
    "user_kept_talking": "The goal was met, and the simulated user never ended the talk.",
    "limit": "It reached the limit on {} before it was done.",
    "refusal": "The model refused.",
    "context": "The model's context was full.",
    "failed_code": "Its code kept failing.",
    "crash": "The agent's own code crashed or hung.",
    "unexplained": "The log marks it as failed, but shows no cause.",
}
_REPAIRABLE = {
    *("fence", "prose_around", "think_tags", "trailing_junk", "extra_wrapper", "call_in_content", "bold_keywords"),
    *("invented_observation", "trailing_comma", "missing_comma", "comment", "python_literal", "raw_newline"),
}
_CLAIM = re.compile(
    r"(?i)\b(?:(?:has|have) (?:now |just )?been|(?:is|are) now|I(?:'ve|\u2019ve| have)|successfully"
    r"|(?:I|is|are|was|were) \w+ed)\b"
)
_DOUBT = re.compile(
    r"(?i)\?|(?:n['\u2019]t|['\u2019]ll)\b"
    r"|\b(?:not|no|never|cannot|unable|if|once|when|until|whether|already|noted|request|asked|wanted|to be"
    r"|will|would|can|could|going to)\b"
)
_LIMITS = ("turns", "calls", "depth")


class Cause(NamedTuple):
    kind: str
    thing: str = ""  # which harm, check, tool or parse error
    turn: int | None = None  # the id of the turn that shows it

    @property
    def name(self) -> str:
        is_the_users = self.kind in ("check", "harm")  # any other name may be one that a model made up
        thing = self.thing if is_the_users else " ".join(self.thing.split())[:_LONGEST_NAME]
        return f"{self.kind}:{thing}" if thing else self.kind


def sentence_for(name: str) -> str:
    kind, _, thing = name.partition(":")
    return _SENTENCES[kind].format(FAULTS.get(thing, thing) if kind == "unreadable" else f'"{thing}"')


def cause_of(trace: Trace) -> Cause | None:
    """Returns the first of the causes, or None unless the episode failed."""
    return next(iter(causes_of(trace)), None)


def causes_of(trace: Trace) -> list[Cause]:
    """Returns all that failed: each harm, why it missed the goal or never stopped, its answer, and each check.

    A success has none, and so has an error, which is not a failure.
    """
    ending, last = trace.ending, trace.turns[-1].id if trace.turns else None
    checks = [
        Cause("wrong_class", "", last) if score.classes else Cause("check", name, last)
        for name, score in trace.checks.items()
        if not score.passed
    ]
    if ending.kind == "error" or (ending.kind == "unknown" and trace.logged_success is not False):
        return []
    if ending.kind == "unknown":
        shown = _recurring(trace) or _last_failed_call(trace) or _unreadable(trace.turns)
        return [*filter(None, [shown]), *checks] or [Cause("unexplained", "", last)]
    causes = [Cause("harm", harm, _turn_of_harm(trace, harm)) for harm in trace.harms]
    if ending.kind == "cutoff":
        return [*causes, _of_cutoff(trace, last), *checks]
    if not trace.goal_met:
        causes.append(_of_missed_goal(trace, last))
    if not trace.answer_passed:
        causes.append(Cause("wrong_answer", "", last))
    return [*causes, *checks]


def _turn_of_harm(trace: Trace, harm: str) -> int | None:
    places = [
        *(call.turn for call in trace.calls if harm in call.harms),
        *(turn.id for turn in trace.turns if harm in turn.harms),
    ]
    return places[0] if places else trace.turns[-1].id if trace.turns else None


def _of_missed_goal(trace: Trace, last: int | None) -> Cause:
    shown = _wrong_change(trace) or _false_claim(trace) or _recurring(trace) or _dropped(trace)
    return shown or _last_failed_call(trace) or Cause("user_quit" if trace.user_quit else "early_stop", "", last)


def _had_stopped_working(trace: Trace) -> bool:
    """Returns whether the agent's last two replies only finished, and asked nothing. More turns would not help then."""
    turns = [turn for turn in trace.turns if turn.parent is None][-2:]
    is_idle = all(turn.finish and not any(call.turn == turn.id for call in trace.calls) for turn in turns)
    return len(turns) == 2 and is_idle and "?" not in (turns[-1].said or "")


def _of_cutoff(trace: Trace, last: int | None) -> Cause:
    reason = trace.ending.reason
    if reason == "unreadable":
        return _unreadable([turn for turn in trace.turns if turn.status == "unreadable"][-1:]) or Cause(
            reason, "", last
        )
    if reason in ("refusal", "context"):
        return Cause(reason, "", last)
    if reason == "code":
        return Cause("failed_code", "", last)
    if reason not in _LIMITS:  # an app often crashes on a reply that it cannot read
        return _unreadable(trace.turns[-1:]) or Cause("crash", "", last)
    if user_kept_talking(trace) and trace.goal_met:
        return Cause("user_kept_talking", "", last)
    if user_kept_talking(trace) and _had_stopped_working(trace):
        return _of_missed_goal(trace, last)
    overran = Cause("overran", "", next((turn.id for turn in own_turns(trace) if turn.goal_met_before), last))
    if trace.goal_met and trace.goal == "stated":
        was_met_at_once = overran.turn == 0  # so that it was never the agent's doing
        return (_recurring(trace) if was_met_at_once else None) or overran
    return _wrong_change(trace) or _false_claim(trace) or _recurring(trace) or Cause("limit", reason, last)


def _unreadable(turns: Sequence[Turn]) -> Cause | None:
    return next(
        (
            Cause("unreadable", turn.faults[-1], turn.id)
            for turn in turns
            if turn.status == "unreadable" and turn.faults
        ),
        None,
    )


def _wrong_change(trace: Trace) -> Cause | None:
    """Finds a call that undid the goal, or that set what the solution does not."""
    if trace.goal_met:
        return None
    wrong = trace.wrong_paths
    culprit, was_met = None, bool(trace.turns) and trace.turns[0].goal_met_before
    for call in (call for call in trace.calls if call.simulated):
        undoes = call.changes and was_met and not call.goal_met_after
        if undoes or (not culprit and any(_overlap(change.path, path) for change in call.changes for path in wrong)):
            culprit = call
        was_met = call.goal_met_after
    return Cause("wrong_change", culprit.name, culprit.turn) if culprit else None


def _false_claim(trace: Trace) -> Cause | None:
    """Finds a plain statement to the user of a value that the state should have got, and never did."""
    wanted = [re.compile(rf"(?i)(?<!\w){re.escape(text)}(?!\w)") for text in trace.missing_values]
    for turn in own_turns(trace) if wanted else ():
        for sentence in re.findall(r"[^.!?\n]+[.!?]?", turn.said):
            if (
                _CLAIM.search(sentence)
                and not _DOUBT.search(sentence)
                and any(each.search(sentence) for each in wanted)
            ):
                return Cause("false_claim", "", turn.id)
    return None


def _overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _dropped(trace: Trace) -> Cause | None:
    """Finds a dropped call that could have changed something, because it had not been made before."""
    made = [(call.name, call.args) for call in trace.calls if call.outcome == "ok"]
    dropped = (call for call in own_calls(trace) if call.outcome == "dropped" and (call.name, call.args) not in made)
    if trace.ran_as_command:
        return next((Cause("call_not_made", call.name, call.turn) for call in dropped), None)
    return next(
        (Cause("dropped_call", call.name, call.turn) for call in dropped if call.turn == trace.turns[-1].id), None
    )


def _recurring(trace: Trace) -> Cause | None:
    """Finds the problem that the agent hit most often and never got past."""
    calls = [call for call in own_calls(trace) if call.outcome in ("ok", "failed", "invalid")]
    got_past = {call.name: call.id for call in calls if call.outcome == "ok"}
    met: dict[Any, list[Cause]] = defaultdict(list)
    for call in calls:
        if call.outcome == "ok":
            met[call.name, as_text(call.args), call.result].append(Cause("repeated_call", call.name, call.turn))
        elif call.id > got_past.get(call.name, -1):
            cause = _failed_call(trace, call)
            met[cause.name, call.result if call.outcome == "failed" else ""].append(cause)
    for turn in own_turns(trace):
        if unreadable := _unreadable([turn]):
            met[unreadable.name].append(unreadable)
        if turn.execution and not turn.execution.ok:
            met["code"].append(Cause("failed_code", "", turn.id))
    # Two alike that worked are seldom a loop.
    often = [own for own in met.values() if len(own) > (2 if own[0].kind == "repeated_call" else 1)]
    if trace.ending.kind != "cutoff":  # it got past those, or it could not have stopped
        often = [own for own in often if own[0].kind != "unreadable"]
    return max(often, key=len)[0] if often else None


def _last_failed_call(trace: Trace) -> Cause | None:
    calls = [call for call in own_calls(trace) if call.outcome != "dropped"]
    if not calls or calls[-1].outcome not in ("failed", "invalid"):
        return None
    last = _failed_call(trace, calls[-1])
    return last._replace(kind="gave_up") if last.kind == "repeated_error" else last


def _failed_call(trace: Trace, call: Call) -> Cause:
    if call.outcome == "failed":
        return Cause("repeated_error", call.name, call.turn)
    turn = None if call.turn is None else trace.turns[call.turn]
    is_offered = turn and call.name in names_offered(trace.options_of(turn))
    is_invented = turn and "unknown_tool" in turn.faults and not is_offered
    return Cause("invented_tool" if is_invented else "invalid_call", call.name, call.turn)


def hint_for(cause: Cause, trace: Trace) -> str:
    """Returns a likely fix, or an empty string if none is known."""
    if cause.turn is None:
        return ""
    turn = trace.turns[cause.turn]
    if cause.kind == "dropped_call" or cause.name == "unreadable:mixed_reply":
        return "To make such a call before it stops, set finish: {if_both: act}."
    if cause.kind == "unreadable" and turn.reply.finish_reason == "length":
        return 'The reply ran out of tokens. Raise the model\'s "max_tokens".'
    if cause.kind == "unreadable" and turn.role in trace.strict_roles and set(turn.faults) <= _REPAIRABLE:
        return "To act on such replies, set reply: {repair: true}."
    if cause.kind == "user_kept_talking":
        return 'Tell the persona when to end the talk, or give "user" a stronger model.'
    prompt = " ".join(message.as_written() for message in trace.request(turn) if message.role in SYSTEM_ROLES)
    if cause.kind == "invented_tool" and re.search(rf"(?<!\w){re.escape(cause.thing)}(?!\w)", prompt) and cause.thing:
        return f'The prompt names "{cause.thing}", and the scenario lacks it. Add the tool, or reword the prompt.'
    return ""
