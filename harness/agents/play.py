"""One episode from start to end."""

from typing import Any

from harness.agents import function, loop
from harness.agents.command import host as command
from harness.agents.similarity import nearest_tips
from harness.core.errors import BadFile, CouldNotRun, Cutoff
from harness.core.trace import Ending, Episode, Trace
from harness.episode.cast import Cast
from harness.episode.log import Log
from harness.episode.stage import Agent, Stage
from harness.models.session import Model
from harness.project.settings import Limits
from harness.project.tips import Pool
from harness.world.world import World

_AGENTS: dict[str, Agent] = {"loop": loop, "function": function, "command": command}


async def play(
    episode: Episode, cast: Cast, model: Model, limits: Limits, pool: Pool | None = None, *, faults: bool = True
) -> Trace:
    """`faults` says whether rules with a `chance` can fire."""
    log, scenario = Log(cast.scenario.within(limits)), cast.scenario
    facts: dict[str, Any] = {"ran_as_command": cast.variant.kind == "command"}
    try:
        world = World(scenario, episode.trial if faults else None)
        stage = Stage(episode, cast, world, log, model)
        try:
            if pool:
                stage.tips = await nearest_tips(pool, scenario, model)
            finish = await _AGENTS[cast.variant.kind].run(stage)
            ending, facts["answer_passed"] = Ending("stop"), world.answer_passes(finish)
        except Cutoff as cutoff:
            ending, finish = Ending("cutoff", cutoff.reason, cutoff.detail), None
        finally:
            tips = tuple(tip.id for tip in stage.tips)
            facts |= {"goal_met": world.goal_met, "harms": tuple(world.harms), "tips": tips}
            await stage.interpreter.close()
        if scenario.file.measures:
            facts["measures"] = world.measure(finish, log.turns_for_measures())
    except (CouldNotRun, BadFile) as error:
        ending = ending_of(error)
    if any(log.samplings):
        facts["samplings"] = tuple(log.samplings)
    if log.overridden:
        facts["overridden"] = log.overridden
    events = tuple(log.turns), tuple(log.calls), tuple(log.messages)
    return Trace(episode, cast.first_message, ending, *events, log.options, grace=scenario.file.grace, **facts)


def ending_of(error: CouldNotRun | BadFile) -> Ending:
    return Ending("error", error.reason, str(error), getattr(error, "diff", ()))
