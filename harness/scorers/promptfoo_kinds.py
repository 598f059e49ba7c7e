"""The assertions of promptfoo that need neither a model nor the user's code."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple
from xml.etree import ElementTree

from msgspec.structs import replace

from harness.common.errors import ConfigError
from harness.config.promptfoo.assertions import LISTS, Assertion, items_in
from harness.config.scripts import regex_finds
from harness.config.templates.as_written import as_printed
from harness.config.templates.assertions import exactly, from_json, is_json
from harness.config.templates.wanted import BadTest
from harness.models.prices import cost
from harness.parsing.loose_json import Unreadable
from harness.parsing.surroundings import one_value
from harness.protocols import Submission
from harness.providers.api import offered, wants_schema
from harness.scorers.metrics import latency_of
from harness.scorers.similarity import edit_distance
from harness.scorers.stopping import own_turns
from harness.types import SCRIPTED, ToolCall

_MOST_OPENINGS = 1_000
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "function_call": "tool_calls"}


class Answer(NamedTuple):
    output: Any
    text: str
    submission: Submission


def _parameters(submission: Submission) -> dict[str, Any]:
    trace = submission.trace
    return (trace.options_of(trace.turns[-1]) if trace.turns else {}) | submission.model.parameters()


def output_of(submission: Submission) -> Any:
    """Returns the final answer. In a suite, a reply that was asked to fit a schema is given as data."""
    output = submission.names["finish"]
    if submission.scenario.file.promptfoo and wants_schema(_parameters(submission)):
        with suppress(ValueError, RecursionError):
            return from_json(output)
    return output


def holds(assertion: Assertion, answer: Answer) -> bool:
    try:
        return _KINDS[assertion.kind](assertion, answer)
    except BadTest as error:
        raise ConfigError(assertion.where, str(error)) from None


def validate(assertion: Assertion) -> None:
    """Raises if a pattern, a schema or a count is wrong, so that this shows before any model is asked."""
    if assertion.kind in ("regex", "is-json", "contains-json", "word-count") and not assertion.script:
        holds(assertion, Answer("{}", "{}", None))  # type: ignore[arg-type]


def _equals(assertion: Assertion, answer: Answer) -> bool:
    value = assertion.value
    if isinstance(value, dict | list) or not isinstance(answer.submission.names["finish"], str):
        return exactly(answer.text, value)
    return answer.text == as_printed(value)


def _contains(assertion: Assertion, answer: Answer) -> bool:
    fold = str.lower if assertion.kind.startswith("i") else str
    value, is_list = assertion.value, assertion.kind.endswith(("-any", "-all"))
    wanted = (items_in(value) if isinstance(value, str) else value) if is_list else [value]
    found = (fold(as_printed(each)) in fold(answer.text) for each in wanted)
    return any(found) if assertion.kind.endswith("-any") else all(found)


def _objects_in(text: str) -> Iterator[Any]:
    """Yields the outermost objects. As in promptfoo, a list does not count, and a sloppy object does."""
    decoder, end = json.JSONDecoder(), 0
    for start in (found.start() for found in islice(re.finditer(r"\{", text), _MOST_OPENINGS)):
        if start < end:
            continue
        try:
            data, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            with suppress(Unreadable):
                if isinstance(data := one_value(text[start : text.rfind("}") + 1][:100_000], []), dict):
                    yield data
        else:
            yield data


def _contains_json(assertion: Assertion, answer: Answer) -> bool:
    return any(is_json(data, assertion.value) for data in _objects_in(answer.text))


def _is_xml(assertion: Assertion, answer: Answer) -> bool:
    value, texts = assertion.value or [], [answer.text.strip()]
    paths = items_in(value) if isinstance(value, str) else list(map(str, value))
    if assertion.kind == "contains-xml":
        openings = islice(re.finditer(r"<([A-Za-z_][\w:.-]*)[^<>]*>", answer.text), _MOST_OPENINGS)
        texts = [_element_at(answer.text, found) for found in openings]
    for text in (text for text in texts if "<!ENTITY" not in text):
        with suppress(ElementTree.ParseError, ValueError):
            (holder := ElementTree.Element("")).append(ElementTree.fromstring(text))
            if all(holder.find("/".join(f"{{*}}{name}" for name in path.split("."))) is not None for path in paths):
                return True
    return False


def _element_at(text: str, opening: re.Match[str]) -> str:
    closing = f"</{opening[1]}>"
    end = text.find(closing, opening.end())
    return opening[0] if end < 0 or opening[0].endswith("/>") else text[opening.start() : end + len(closing)]


def _word_count(assertion: Assertion, answer: Answer) -> bool:
    value, words = assertion.value, len(answer.text.split())
    try:
        if isinstance(value, dict) and value.keys() & {"min", "max"}:
            return bool(value.get("min", 0) <= words <= value.get("max", words))
        return words == int(value)
    except (TypeError, ValueError):
        raise BadTest('"word-count" takes a number, or a mapping with "min" or "max".') from None


def _latency(assertion: Assertion, answer: Answer) -> bool:
    seconds = latency_of(answer.submission.trace)
    if seconds is None and not _is_scripted(answer):
        raise BadTest("this recording holds no latency. Record it again with --record --fresh.")
    return (seconds or 0) * 1000 <= (assertion.threshold or 0)


def _cost(assertion: Assertion, answer: Answer) -> bool:
    model, turns = answer.submission.model, own_turns(answer.submission.trace)
    usages = [each for turn in turns for each in turn.reply.usages]
    # The model that answered sets the price, or else the one that was asked for.
    prices = [(cost(each, model.price), cost(replace(each, model=model.name), model.price)) for each in usages]
    dollars = [asked_for if answered is None else answered for answered, asked_for in prices]
    if None in dollars and not _is_scripted(answer):
        raise BadTest(f'the cost of "{model.name}" is unknown. Give the model a "price" in harness.yaml.')
    return sum(filter(None, dollars)) <= (assertion.threshold or 0)


def _is_scripted(answer: Answer) -> bool:
    return answer.submission.trace.episode.model == SCRIPTED


def _finish_reason(assertion: Assertion, answer: Answer) -> bool:
    reasons = [(turn.reply.finish_reason or "").lower() for turn in answer.submission.trace.turns[-1:]]
    return [_FINISH_REASONS.get(each, each) for each in reasons] == [str(assertion.value).lower()]


def _calls(answer: Answer) -> list[ToolCall]:
    return [call for turn in own_turns(answer.submission.trace) for call in turn.reply.calls]


def _valid_calls(assertion: Assertion, answer: Answer) -> bool:
    tools = [each.get("function") or each for each in offered(_parameters(answer.submission))]
    schemas, calls = {each.get("name"): each.get("parameters") or {} for each in tools}, _calls(answer)
    return bool(calls) and all(call.name in schemas and is_json(call.arguments, schemas[call.name]) for call in calls)


def _tool_call_f1(assertion: Assertion, answer: Answer) -> bool:
    wanted = set(items_in(assertion.value) if isinstance(assertion.value, str) else assertion.value)
    made = {call.name for call in _calls(answer)}
    return 2 * len(wanted & made) / (len(wanted) + len(made)) >= (
        1 if assertion.threshold is None else assertion.threshold
    )


_KINDS: dict[str, Callable[[Assertion, Answer], bool]] = {
    "equals": _equals,
    **dict.fromkeys(("contains", "icontains", *LISTS), _contains),
    "starts-with": lambda assertion, answer: answer.text.startswith(as_printed(assertion.value)),
    "regex": lambda assertion, answer: regex_finds(as_printed(assertion.value), answer.text, assertion.where),
    "levenshtein": lambda assertion, answer: (
        edit_distance(answer.text, as_printed(assertion.value))
        <= (5 if assertion.threshold is None else assertion.threshold)
    ),
    "is-json": lambda assertion, answer: is_json(answer.text, assertion.value),
    "contains-json": _contains_json,
    "is-xml": _is_xml,
    "contains-xml": _is_xml,
    "word-count": _word_count,
    "latency": _latency,
    "cost": _cost,
    "finish-reason": _finish_reason,
    "is-valid-openai-tools-call": _valid_calls,
    "tool-call-f1": _tool_call_f1,
}
