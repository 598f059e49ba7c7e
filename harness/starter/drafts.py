"""Drafts scenario files for a person to finish: from an episode, or from the tools that an app offers."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

from harness.common.json_data import JSON_TYPES, to_json
from harness.common.wording import END_OF_TALK
from harness.common.yaml_files import as_yaml
from harness.config.scenario import TO_DECIDE
from harness.providers.api import offered
from harness.providers.bodies import mapping, mappings
from harness.types import Call, Trace, Turn

_WIDTH = 110


def literal(data: Any) -> Any:
    """Escapes Jinja's marks, so that no text from a model or a log is taken for a template."""
    if isinstance(data, dict):
        return {key: literal(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(literal, data))
    is_marked = isinstance(data, str) and re.search(r"\{[{%]", data)
    return data.replace("{", "{{ '{' }}") if is_marked else data


def to_decide(question: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(f"{TO_DECIDE} {question}", _WIDTH))


def definitions_in(tools: Iterable[Any]) -> dict[str, dict[str, Any]]:
    found = {}
    for tool in mappings(list(tools)):
        own = mapping(tool.get("function")) or tool
        if own.get("name") and tool.get("type", "function") in ("function", "custom"):
            schema = own.get("parameters") or own.get("input_schema") or {"type": "object", "properties": {}}
            found[own["name"]] = {
                "name": own["name"],
                "description": own.get("description") or "",
                "parameters": schema,
            }
    return found


def scenario_for_tools(tools: Iterable[Any]) -> str:
    definitions = definitions_in(tools)
    parts = [to_decide("What does the user ask for?") + "task: Hello. What can you do for me?\n"]
    if definitions:
        rules = {name: {"rules": [{"say": "OK"}]} for name in definitions}
        example = f'calls is calling("{next(iter(definitions))}")'
        parts += [
            to_decide("What does each tool answer? These rules answer in the place of the app's own tools.")
            + as_yaml({"tools": rules}),
            to_decide("What must be true when the task is done? For example:") + f"# goal: {example}\n",
            "# As the app offers them.\n" + as_yaml({"tool_definitions": list(definitions.values())}),
        ]
    else:
        parts.append(to_decide("What must the answer hold? For example:") + '# answer: finish is like("refund")\n')
    return "\n".join(parts)


def scenario_from(trace: Trace) -> str:
    turns = [turn for turn in trace.turns if turn.parent is None]
    calls = [call for call in trace.calls if call.simulated]
    definitions = definitions_in(tool for turn in trace.turns for tool in offered(trace.options_of(turn)))
    tools = {
        name: _tool(name, calls, name in definitions)
        for name in dict.fromkeys([*(call.name for call in calls), *definitions])
    }
    answers = [{"say": literal(turn.user)} for turn in turns if turn.user and END_OF_TALK not in turn.user]
    parts = [as_yaml({"task": literal(trace.task)})]
    if tools:
        parts.append(
            to_decide("These rules repeat the results that were seen. What should other calls get?")
            + as_yaml({"tools": tools})
        )
    if answers:
        parts.append(
            to_decide('The user says these in order. Add "when" to any that only fits a certain question.')
            + as_yaml({"user": answers})
        )
    example = f'calls is calling("{calls[-1].name}")' if calls else 'said is like("thank you")'
    parts.append(
        to_decide("What must be true when the task is done? Until you say, any stop succeeds. For example:")
        + f"# goal: {example}\n"
    )
    parts.append(
        to_decide("These are the steps that were taken. Correct those that were wrong.")
        + as_yaml({"solution": list(_steps(trace, turns))})
    )
    if definitions:
        parts.append(as_yaml({"tool_definitions": list(definitions.values())}))
    return "\n".join(parts)


def _tool(name: str, calls: list[Call], is_defined: bool) -> dict[str, Any]:
    own = [call for call in calls if call.name == name]
    tool: dict[str, Any] = {}
    if not is_defined:
        seen = [mapping(call.args) for call in own]
        tool["args"] = {key: _argument(key, seen) for args in seen for key in args}
    rules = []
    for at, call in enumerate(own):
        tests = [f"args[{to_json(key)}] == {_expression(value)}" for key, value in mapping(call.args).items()]
        later = [other.result for other in own[at + 1 :] if other.args == call.args]
        rule: dict[str, Any] = {"when": " and ".join(tests)} if tests else {}
        if later and all(result == call.result for result in later):
            continue
        if later:
            rule["times"] = 1
        rules.append(rule | {"fail" if call.outcome == "failed" else "say": literal(call.result)})
    if not rules or "when" in rules[-1]:
        rules.append({"fail": "Nothing was found."})
    return tool | {"rules": rules}


def _expression(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_json(key)}: {_expression(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_expression, value))}]"
    return "none" if value is None else to_json(value)


def _argument(key: str, seen: list[dict[str, Any]]) -> Any:
    kinds = sorted(
        {next(name for name, types in JSON_TYPES.items() if type(args[key]) in types) for args in seen if key in args}
    )
    if all(key in args for args in seen):
        return kinds[0] if len(kinds) == 1 else {"type": kinds}
    return {"type": kinds, "default": None}


def _steps(trace: Trace, turns: list[Turn]) -> Iterator[dict[str, Any]]:
    made = trace.calls_by_turn()
    for turn in turns:
        yield from ({call.name: literal(mapping(call.args))} for call in made.get(turn.id, ()) if call.simulated)
        if turn.finish:
            yield {"finish": literal(turn.finish.value)}
        elif turn.id not in made and turn.status != "unreadable" and turn.reply.text:
            yield {"finish": literal(turn.reply.text)}
