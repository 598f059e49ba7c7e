"""Picks an app's answer out of all that it printed or sent, and finds checks that the rest alone would pass."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from harness.agents.command.proxy import Round
from harness.agents.command.settings import AnswerChoice
from harness.common.errors import ConfigError
from harness.config.scenario import Scenario
from harness.config.templates.compiled import Expression
from harness.scorers.checks import ExpressionScorer
from harness.types import Trace
from harness.world.world import World

HOW_TO_CHOOSE = (
    'Say under "agent" which part is the answer, with answer: last_reply, answer: last_line or '
    "answer: {pattern: '...'}. To keep all of it, write answer: output."
)
_NONSENSE = "zq zq zq"
_BETWEEN_WORDS = r"[\s│]+"  # the echo may be wrapped, also inside a box
_LEAST_WORDS = 3


def chosen(choice: AnswerChoice | None, output: str, task: str, now: Round) -> Any:
    if isinstance(choice, re.Pattern):
        found = list(choice.finditer(output))
        return (found[-1][min(1, choice.groups)] or "").strip() if found else ""
    if choice == "last_line":
        return output.rpartition("\n")[2].strip()
    if choice == "output":
        return output
    if now.output:
        return now.output.value
    return now.last_reply if choice == "last_reply" else _without_echo(output, task, now.last_reply)


def _without_echo(output: str, task: str, reply: str) -> str:
    """Leaves out the task where the app printed it beside the answer, so that its words pass no check."""
    words = task.split()
    echo = rf"(?<!\w){_BETWEEN_WORDS.join(map(re.escape, words))}"
    before, found, after = output.rpartition(reply) if reply and reply in output else (output, "", "")
    if len(words) >= _LEAST_WORDS and (found or not re.search(echo, reply)):
        left = re.sub(echo, "", before) + found + re.sub(echo, "", after)
    elif words and found:  # a short message, such as an id, may well be a part of the app's own sentence
        left = re.sub(rf"{echo}(?=\W*$)", "", before, flags=re.MULTILINE) + found + after
    else:
        return output
    return left.strip() or output


def passed_by_padding(scenario: Scenario, traces: Sequence[Trace]) -> Iterator[ConfigError]:
    """Yields each check that passes on what the app prints around a reply, when the reply itself is nonsense."""
    tests = {("answer",): scenario.file.answer} | {
        ("checks", name): check.test for name, check in scenario.checks.items() if isinstance(check, ExpressionScorer)
    }
    paddings = {padded for trace in traces for padded in _with_nonsense(trace)}
    for path, test in tests.items():
        if test and (padded := next((each for each in sorted(paddings) if _only_passes(test, scenario, each)), None)):
            printed = " ".join(padded.replace(_NONSENSE, "...").split())
            yield ConfigError(
                scenario.file.at(*path),
                f'"{path[-1]}" passes whatever the model says, since the app prints "{printed[:120]}". {HOW_TO_CHOOSE}',
            )


def _with_nonsense(trace: Trace) -> Iterator[str]:
    for turn in trace.turns:
        answer, reply = turn.finish and turn.finish.value, turn.reply.text.strip()
        if isinstance(answer, str) and reply and reply != answer and reply in answer:
            before, _, after = answer.rpartition(reply)
            yield f"{before}{_NONSENSE}{after}"


def _only_passes(test: Expression, scenario: Scenario, padded: str) -> bool:
    with suppress(ConfigError):
        names = {**World(scenario, None).names, "turns": []}
        with_it, without = (
            test.of_latest_call({**names, "finish": each, "said": each}) for each in (padded, _NONSENSE)
        )
        return bool(with_it) and not without
    return False
