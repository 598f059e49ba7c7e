"""Sets the tools that one request of an app offers beside those of the scenario."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache

from harness.common.errors import ConfigError, suggest
from harness.config.arguments import Parameters
from harness.config.role import ToolPatch
from harness.config.scenario import Scenario
from harness.config.tools import ToolDef
from harness.parsing.formats.tool_calls import NATIVE_NAME
from harness.prompting.roles import PreparedEpisode
from harness.providers.api import ModelAPI
from harness.providers.bodies import Body

_ANY_ARGUMENTS = {"type": "object", "additionalProperties": True}
_HAND_OFF = re.compile(r"(?i)(?:transfer_(?:back_)?to|hand_?off_to)_\w+")
_OUTPUT_TOOL = re.compile(
    r"final_result(?:_\w+)?|final_answer|final_output|format_final_json_response|set_model_response"
)


def is_hand_off(name: str) -> bool:
    """Returns whether the tool is named as frameworks name one that passes the conversation to another agent."""
    return bool(_HAND_OFF.fullmatch(name))


def is_output_tool(name: str) -> bool:
    """Returns whether the tool is named as frameworks name the one that takes the agent's answer."""
    return bool(_OUTPUT_TOOL.fullmatch(name))


def reworded(body: Body, api: ModelAPI, patches: Mapping[str, ToolPatch], simulated: Collection[str]) -> Body:
    """Returns the request with the app's tools renamed, reworded or hidden, as a level's `tools` says."""

    def change(definition: Body) -> Body | None:
        if not (patch := patches.get(name := str(definition.get("name")))):
            return definition
        if patch.name and name not in simulated:
            raise ConfigError(patch.at("name"), f"the app runs {name} itself, so it cannot be renamed here.")
        changes: Body = {"name": patch.name, "description": patch.about}
        try:
            if patch.args:
                definition = api.with_schema(
                    definition, Parameters(api.schema_of(definition)).patched(patch.args).schema
                )
        except ValueError as error:
            raise ConfigError(patch.at("args"), f"{name}: {error}.") from None
        return None if patch.hide else definition | {key: value for key, value in changes.items() if value is not None}

    return api.with_tools(body, change) if patches else body


def tools_in(definitions: Mapping[str, Body], api: ModelAPI, prepared: PreparedEpisode) -> list[ToolDef]:
    """A call is checked against the schema that the model was shown, which is the app's."""
    simulated, tools = {tool.name: tool for tool in prepared.start.tools if tool.simulated}, []
    for name, definition in definitions.items():
        if name in simulated:
            tools.append(_as_the_app_has_it(simulated[name], api.schema_of(definition), prepared.scenario))
        elif re.fullmatch(NATIVE_NAME, name):
            tools.append(ToolDef(name, "", {}, name, parameters=_parameters(json.dumps(_ANY_ARGUMENTS))))
    return tools


def _as_the_app_has_it(tool: ToolDef, schema: Body, scenario: Scenario) -> ToolDef:
    where = scenario.file.at("tools", tool.target)
    try:
        parameters = _parameters(json.dumps(schema)) if schema else None
    except ValueError as error:
        raise ConfigError(where, f"the app's own schema of {tool.target} cannot be used: {error}.") from None
    if not parameters or not (parameters.args or (parameters.invites_more and not tool.args)):
        return tool
    for key, argument in tool.args.items():
        if not argument.optional and key not in parameters.args:
            hint = suggest(key, parameters.args)
            raise ConfigError(where, f'the app\'s {tool.target} has no argument "{key}". {hint}')
    return replace(tool, args=parameters.args, parameters=parameters)


@lru_cache(maxsize=1024)
def _parameters(schema: str) -> Parameters:
    return Parameters(json.loads(schema))
