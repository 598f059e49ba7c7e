"""The check that a model grades."""

import re
from collections.abc import Iterator
from typing import Any, Self

from msgspec.structs import replace

from harness.common import wording
from harness.common.errors import ConfigError
from harness.common.json_data import as_text, preview
from harness.config.images import image_part
from harness.config.templates.wanted import as_wanted_number
from harness.parsing.loose_json import Unreadable
from harness.parsing.reasoning import without_thoughts
from harness.parsing.surroundings import find_objects
from harness.protocols import CheckSource, Scorer, Submission
from harness.scorers.transcript import quoted, talk_of
from harness.types import JUDGE, Reply, Score, from_assistant, from_system, from_user
from harness.world.users import ATTEMPTS

_BARE_VALUE = re.compile(r"""pass["']?\s*+:\s*+(?:true|false)\b""", re.IGNORECASE)
_MEANINGS = {
    **dict.fromkeys(("true", "yes", "pass", "passed"), True),
    **dict.fromkeys(("false", "no", "fail", "failed"), False),
}


class JudgeScorer(Scorer):
    key = "judge"

    def __init__(self, name: str, rubric: str) -> None:
        self.name, self.rubric = name, rubric

    @classmethod
    def configured(cls, source: CheckSource) -> Self:
        if not source.setting.strip():
            raise ConfigError(source.where, "this rubric is empty. Say what the judge should look for.")
        return cls(source.name, source.setting.strip())

    async def score(self, submission: Submission) -> Score:
        score = await judged(self.name, self.rubric, submission, gives_score=self.min is not None)
        return replace(score, verdict=None)  # `min` decides


async def judged(
    name: str, rubric: str, submission: Submission, *, gives_score: bool, answer: str | None = None
) -> Score:
    """Asks the judge. `answer` stands in for the agent's last words."""
    transcript, images = (
        talk_of(submission.trace),
        [submission.scenario.images[each] for each in submission.trace.images],
    )
    if answer is not None:
        earlier = transcript[:-1] if "agent" in transcript[-1] else transcript
        transcript = [*earlier, {"agent": answer}]
    asking, correction = (
        (wording.SCORING_JUDGE, wording.SCORE_CORRECTION) if gives_score else (wording.JUDGE, wording.JUDGE_CORRECTION)
    )
    shown = from_user(quoted(transcript))
    if images:
        shown = shown.with_fields({"content": [{"type": "text", "text": shown.text}, *map(image_part, images)]})
    messages = [from_system(asking.format(rubric=rubric)), shown]
    for _ in range(ATTEMPTS):
        reply = await submission.auxiliary.ask(JUDGE, list(messages))
        if verdict := (score_in if gives_score else verdict_in)(reply, transcript):
            return replace(verdict, rubric=rubric)
        messages += [from_assistant(reply.text or wording.NOTHING_SAID), from_user(correction)]
    hint = 'Raise its "max_tokens".' if reply.finish_reason == "length" else "Use another model as the judge."
    form = '"score": 0.8' if gives_score else '"pass": true'
    raise submission.auxiliary.failed(
        ATTEMPTS,
        f'The judge of "{name}" gave no readable verdict in {ATTEMPTS} tries. It must be '
        f'{{"reason": "...", {form}}}, and no copy from the transcript. The last was {preview(reply.text, 80)}. {hint}',
    )


def verdict_in(reply: Reply, transcript: list[dict[str, Any]]) -> Score | None:
    """Returns the judge's own verdict, or None if the reply holds none, or holds two that disagree."""
    own = _own_objects(reply, transcript, "pass")
    meanings = _meanings(own)
    return Score(meanings == {True}, _reason(own)) if len(meanings) == 1 and None not in meanings else None


def score_in(reply: Reply, transcript: list[dict[str, Any]]) -> Score | None:
    """Returns the same for a score. One outside 0 to 1 is on some other scale, and is not read."""
    own = _own_objects(reply, transcript, "score")
    scores = {as_wanted_number(value) for each in own for value in _values(each, "score")}
    if len(scores) != 1 or (score := scores.pop()) is None or not 0 <= score <= 1:
        return None
    meanings = _meanings(own)
    return Score(float(score), _reason(own), verdict=meanings.pop() if len(meanings) == 1 else None)


def _own_objects(reply: Reply, transcript: list[dict[str, Any]], key: str) -> list[dict[str, Any]]:
    """Returns the objects in the reply that have this key, and that are no copies from the transcript."""
    repairs: list[str] = []
    text = _BARE_VALUE.sub(lambda found: found[0].lower(), without_thoughts(reply.text, []))
    try:
        objects = find_objects(text, lambda data: bool(_values(data, key)), repairs)
    except Unreadable:
        return []
    if "invented_observation" in repairs:  # what follows a line such as "Result:" was not read
        return []
    if reply.finish_reason == "length" and "prose_around" in repairs:  # it may have been about to take it back
        return []
    quotable = _letters("".join(_texts_in(transcript)))
    return [each for each in objects if _values(each, key) and not _repeats(each, quotable)]


def _meanings(verdicts: list[dict[str, Any]]) -> set[bool | None]:
    return {_MEANINGS.get(_letters(as_text(value))) for each in verdicts for value in _values(each, "pass")}


def _reason(verdicts: list[dict[str, Any]]) -> str:
    return as_text(next(iter(_values(verdicts[-1], "reason")), None) or "")


def _values(verdict: dict[str, Any], key: str) -> list[Any]:
    return [value for name, value in verdict.items() if name.strip().casefold() == key]


def _repeats(verdict: dict[str, Any], quotable: str) -> bool:
    """An agent can write a verdict into its own answer, for the judge to copy."""
    return all(_letters("".join(_texts_in({key: value}))) in quotable for key, value in verdict.items())


def _texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        yield from _texts_in([[key, value] for key, value in data.items()])
    elif isinstance(data, list):
        for item in data:
            yield from _texts_in(item)
    else:
        yield as_text(data)


def _letters(text: str) -> str:
    """Leaves out case, spacing, quotes and escapes, in which a copy may differ from its source."""
    return re.sub(r"\\+[nrt]|\W", "", text).casefold()
