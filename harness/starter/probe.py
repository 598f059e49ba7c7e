"""Runs an app against a scripted model, to learn what it offers and how it answers."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from harness.agents.scripted import ScriptedModel
from harness.agents.scripted_app import HandOffs
from harness.common.concurrency import wait_for
from harness.common.errors import ConfigError, HarnessError
from harness.common.files import write_text
from harness.common.redaction import redacted
from harness.common.yaml_files import as_yaml
from harness.config.agent_files import learn_secrets_of
from harness.config.experiment import load_experiment
from harness.config.project import ProjectFolder
from harness.config.steps import Step
from harness.episode import run_episode
from harness.prompting.conversation import prepare
from harness.types import SCRIPTED, EpisodeId, Trace

TASK, ANSWER = "Hello, what can you do for me?", "I can help with that today."
_MOST_RUNS = 25


class ProbeFailed(HarnessError):
    """The app never asked the model."""


class Probed(NamedTuple):
    traces: list[Trace]

    @property
    def answer(self) -> Any:
        """Returns what the app made of the model's answer in its first run, or None if it failed."""
        return next((turn.finish.value for turn in reversed(self.traces[0].turns) if turn.finish), None)


def probed(variants: dict[str, Any], may_hand_off: Callable[[str, str], bool] | None = None) -> Probed:
    """Runs it once, or with `may_hand_off` until each such hand-off has been taken. No other tool is called."""
    files = {
        "harness.yaml": "experiments: {app: {prompt: app}}",
        "prompt_variants/app/variants.yaml": as_yaml(variants),
        "scenarios/first.yaml": as_yaml({"task": TASK}),
    }
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for name, text in files.items():
            write_text(Path(scratch, name), text)
        try:
            return wait_for(_run(ProjectFolder(Path(scratch, "harness.yaml")), may_hand_off))
        except ConfigError as error:
            raise ProbeFailed(error.message) from None


async def _run(project: ProjectFolder, may_hand_off: Callable[[str, str], bool] | None) -> Probed:
    experiment = load_experiment(project, "app")
    learn_secrets_of(experiment)
    [(variant, scenario)] = experiment.pairs
    prepared, episode = prepare(variant, scenario), EpisodeId("app", SCRIPTED, variant.id, scenario.id, 1)
    hand_offs, traces = HandOffs(may_hand_off) if may_hand_off else HandOffs(), list[Trace]()
    async with variant.agent.started():
        while not traces or (hand_offs.has_untried and len(traces) < _MOST_RUNS):
            model = ScriptedModel(prepared, [Step(None, ANSWER)], hand_offs, explores=True)
            traces.append(redacted(await run_episode(episode, prepared, model, experiment.settings.limits)))
    if not traces[0].turns:  # once it has asked, it may well choke on an answer that no model wrote
        raise ProbeFailed(re.sub(r"^.*?variants\.yaml:\d+: ", "", traces[0].ending.detail))
    return Probed(traces)
