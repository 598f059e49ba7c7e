"""The tools that one request of an app offers, set beside those of the scenario."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache

from harness.core.errors import BadFile, suggest
from harness.episode.cast import Cast
from harness.project.offers import Offer
from harness.project.parameters import Parameters
from harness.project.role import ToolPatch
from harness.project.scenario import Scenario
from harness.replies.formats.tool_calls import NATIVE_NAME
from harness.wire.bodies import mapping
from harness.wire.relays.relay import Body, Relay

_ANY_ARGUMENTS = {"type": "object", "additionalProperties": True}


def reworded(body: Body, relay: Relay, patches: Mapping[str, ToolPatch], simulated: Collection[str]) -> Body:
    """With what a level's `tools` says of the app's."""

    def change(definition: Body) -> Body | None:
        if not (patch := patches.get(name := str(definition.get("name")))):
            return definition
        if patch.name and name not in simulated:
            raise BadFile(patch.at("name"), f"the app runs {name} itself, so it cannot be renamed here.")
        changes: Body = {"name": patch.name, "description": patch.about}
        try:
            if patch.args:
                changes[relay.schema_key] = Parameters(definition.get(relay.schema_key)).patched(patch.args).schema
        except ValueError as error:
            raise BadFile(patch.at("args"), f"{name}: {error}.") from None
        return None if patch.hide else definition | {key: value for key, value in changes.items() if value is not None}

    return relay.with_tools(body, change) if patches else body


def offers_in(definitions: Mapping[str, Body], relay: Relay, cast: Cast) -> list[Offer]:
    """A call is checked against the schema that the model was shown, which is the app's."""
    simulated, offers = {offer.name: offer for offer in cast.start.offers if offer.simulated}, []
    for name, definition in definitions.items():
        if name in simulated:
            offers.append(_as_the_app_has_it(simulated[name], mapping(definition.get(relay.schema_key)), cast.scenario))
        elif re.fullmatch(NATIVE_NAME, name):
            offers.append(Offer(name, "", {}, name, parameters=_parameters(json.dumps(_ANY_ARGUMENTS))))
    return offers


def _as_the_app_has_it(offer: Offer, schema: Body, scenario: Scenario) -> Offer:
    where = scenario.file.at("tools", offer.target)
    try:
        parameters = _parameters(json.dumps(schema)) if schema else None
    except ValueError as error:
        raise BadFile(where, f"the app's own schema of {offer.target} cannot be used: {error}.") from None
    if not parameters or not (parameters.args or (parameters.invites_more and not offer.args)):
        return offer
    for key in (key for key, argument in offer.args.items() if not argument.optional and key not in parameters.args):
        raise BadFile(where, f'the app\'s {offer.target} has no argument "{key}". {suggest(key, parameters.args)}')
    return replace(offer, args=parameters.args, parameters=parameters)


@lru_cache(maxsize=1024)
def _parameters(schema: str) -> Parameters:
    return Parameters(json.loads(schema))
