"""Renders the first request that a variant would send. A script answers it, so no model is asked."""

from collections.abc import Callable, Sequence
from typing import Any

from harness.agents.scripted import ScriptedModel
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.redaction import redacted, without_credentials
from harness.config.agent_files import learn_secrets_of
from harness.config.experiment import Experiment
from harness.config.prompt import Variant
from harness.config.scenario import Scenario
from harness.config.settings import Limits
from harness.episode import run_episode
from harness.prompting.conversation import prepare
from harness.protocols import Model
from harness.providers.api import ModelRequest, api_of
from harness.scorers.stopping import own_turns
from harness.types import EpisodeId


async def first_turns(
    experiment: Experiment,
    variant: Variant,
    scenarios: Sequence[Scenario],
    wrap: Callable[[Model], Model] = lambda model: model,
) -> list[ModelRequest]:
    """Returns the agent's first request in each scenario, in the words of Chat Completions."""
    learn_secrets_of(experiment)
    if variant.agent.live_effects:
        raise HarnessError("The agent is a black box, so its requests to the model cannot be seen.")
    found = []
    async with variant.agent.started():
        for scenario in scenarios:
            prepared = prepare(variant, scenario)
            episode = EpisodeId(experiment.name, next(iter(experiment.models)), variant.id, scenario.id, 1)
            trace = redacted(await run_episode(episode, prepared, wrap(ScriptedModel(prepared, [])), Limits(turns=1)))
            if not (turns := own_turns(trace)):
                raise CouldNotRun(trace.ending.detail)
            found.append(ModelRequest(trace.request(turns[0]), trace.options_of(turns[0])))
    return found


async def first_request(experiment: Experiment, variant: Variant, scenario: Scenario) -> dict[str, Any]:
    [(messages, options)] = await first_turns(experiment, variant, [scenario])
    model = next(iter(experiment.models.values()))
    if variant.agent.writes_requests:  # in the words of Chat Completions, whichever API the app speaks
        request = options | (model.parameters() if experiment.names_its_models else {}) | {"messages": messages}
    else:
        request = api_of(model).write_request(ModelRequest(messages, options | model.parameters()))
    return redacted(dict(without_credentials(request)))
