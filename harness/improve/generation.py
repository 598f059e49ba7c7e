"""Has a model write the tests that a prompt lacks, and keeps those that `check` accepts."""

import shutil
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from harness.cassettes.exchange import MemoryStore
from harness.cassettes.folder import CassetteFolder
from harness.cassettes.folder_store import FolderStore
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.files import file_name, require_writable, write_text
from harness.common.phrases import counted
from harness.common.redaction import redacted
from harness.common.yaml_files import as_yaml
from harness.config.experiment import Experiment
from harness.config.scenario import Scenario
from harness.config.templates.assertions import tokens
from harness.improve import writer_guide
from harness.improve.prompt_parts import SentPrompt, sent_prompt
from harness.improve.proposals import DUPLICATE, NOT_WRITTEN, Proposal, Rejected, proposals_in
from harness.improve.targets import (
    Accepted,
    Place,
    RowsTarget,
    ScenariosTarget,
    Target,
    TestsTarget,
    WorldTarget,
    notice_of,
)
from harness.improve.writer import Writer
from harness.models.prices import cost_on
from harness.prompting.conversation import prepare
from harness.runner import PlannedEpisode, RunConfig, Runner, evaluate_plan
from harness.runs.estimate import Estimate
from harness.scorers.stopping import succeeds
from harness.types import EpisodeId, Trace, from_system, from_user

FOLDER = "generated"
REPAIRS = 3
TRIALS = 3  # that the current agent must all fail, for a scenario to be shown
_AT_ONCE = 10
_TOKENS_OF_ONE, _TOKENS_OF_THE_GUIDE = 200, 2_000
_BASE, _WORLD = "_base.yaml", "_world.yaml"


class Dropped(NamedTuple):
    name: str
    reason: str
    detail: str
    text: str = ""


class Generated(NamedTuple):
    kept: list[Accepted]
    dropped: list[Dropped]
    repaired: int  # of those that were kept
    files: list[Path]
    without_rules: Dropped | None  # why the tools still have only default answers
    missing_glob: str  # which the experiment needs in order to run them
    calls: int


def _place_for(experiment: Experiment) -> Place:
    """Builds on the user's own file that has the most scenarios with the commonest set of tools."""
    scenarios = experiment.scenarios
    scenarios = [each for each in scenarios if FOLDER not in each.family.split("/")] or scenarios
    tool_sets = Counter(frozenset(each.file.tools) for each in scenarios)
    model = max(scenarios, key=lambda each: (bool(each.file.tools), tool_sets[frozenset(each.file.tools)]))
    path = next(
        each
        for ending in (".yaml", ".yml", ".YAML", ".YML")
        if (each := experiment.root / "scenarios" / f"{model.family}{ending}").exists()
    )
    is_generated = FOLDER in model.family.split("/")
    folder = path.parent if is_generated else path.parent / FOLDER / file_name(experiment.name)
    return Place(experiment, folder, model, path)


class Generation:
    def __init__(
        self, experiment: Experiment, prompt: SentPrompt, recordings: Path, config: RunConfig, aimed_at: Collection[str]
    ) -> None:
        """The writer's replies are kept under `recordings` until the end, so that it can be resumed at no cost."""
        self._experiment, self._prompt, self._config, self._recordings = experiment, prompt, config, recordings
        self._aimed_at = [part for part in prompt.parts if part.text in aimed_at]
        self._store = FolderStore(experiment, CassetteFolder(recordings, experiment.name))
        self._place, self._writer = _place_for(experiment), Writer(experiment, self._store, config)
        self._files: list[Path] = []

    @classmethod
    async def of(
        cls, experiment: Experiment, recordings: Path, config: RunConfig, tested: Collection[str]
    ) -> "Generation":
        """`tested` holds the texts of the parts that need no further test."""
        prompt = await sent_prompt(experiment, experiment.variants[0], with_filled_lines=True)
        texts = [part.text for part in prompt.parts if part.text not in tested]
        if not texts:
            which = "line that ablate found untested" if tested else "line of fixed text"
            raise HarnessError(f"The prompt has no {which}, so there is nothing to write a test for.")
        return cls(experiment, prompt, recordings, config, texts)

    def estimate(self, count: int) -> str:
        calls = 2 * -(-count // _AT_ONCE) + 1  # a repair for each batch, and the rules
        tools = [tool.as_shown for tool in self._place.model.file.tools.values()]
        sent = calls * (tokens(self._prompt.text) + tokens(tools) + _TOKENS_OF_THE_GUIDE)
        written = (count + _AT_ONCE) * _TOKENS_OF_ONE
        dollars = cost_on(self._writer.settings, sent, written, calls)
        money = "cost unknown" if dollars is None else f"${max(dollars, 0.01):,.2f}"
        size = f"{counted(calls, 'call')} of {self._writer.settings.name}, and {sent + written:,} tokens"
        return f"To write: about {size} ({money})."

    async def run(self, count: int) -> Generated:
        require_writable(self._experiment.root / "scenarios")
        self._config.progress.say(self.estimate(count))
        kept, dropped, repaired = list[Accepted](), list[Dropped](), 0
        try:
            with self._store.folder.recording(self._experiment.models):
                target, without_rules = await self._target()
                for done in range(0, count, _AT_ONCE):
                    own, lost, late = await self._batch(target, min(_AT_ONCE, count - done))
                    kept, dropped, repaired = kept + own, dropped + lost, repaired + late
                    self._config.progress.say(f"Kept {len(kept):,} of {len(kept) + len(dropped):,} so far.")
        except CouldNotRun as error:
            raise CouldNotRun(
                f"{error}\nRun the same command again to go on. What was written is not paid for twice."
            ) from None
        for path, text in target.files_of(kept, self._writer.settings.name).items():
            self._write(path, text)
        shutil.rmtree(self._recordings, ignore_errors=True)
        patterns, some_id = self._experiment.settings.scenarios, self._place.id_of("any")
        is_run = any(fnmatchcase(some_id, glob) for each in patterns for glob in (each, f"{each.rstrip('/')}/*"))
        glob = "" if is_run else self._place.id_of("*")
        return Generated(kept, dropped, repaired, self._files, without_rules, glob, self._writer.calls)

    def _write(self, path: Path, text: str) -> None:
        if path.exists() or path.is_symlink():
            raise HarnessError(f"{path} has appeared meanwhile, and was left as it is. Run this again.")
        write_text(path, redacted(text))
        self._files.append(path)

    async def _target(self) -> tuple[TestsTarget, Dropped | None]:
        place, parts = self._place, self._prompt.parts
        if place.model.file.cases is not None and not place.model.file.tools:
            return RowsTarget(place, parts, self._aimed_at), None
        base, failure = self._base(), None
        if (world := WorldTarget(place, base)).lacking and not (place.folder / _WORLD).exists():
            kept, dropped, _ = await self._batch(world, 1)
            if kept:
                self._write(place.folder / _WORLD, notice_of(self._writer.settings.name) + as_yaml(kept[0].data))
            base, failure = ({"extends": _WORLD}, None) if kept else (base, dropped[0])
        return ScenariosTarget(place, base, parts, self._aimed_at), failure

    def _base(self) -> dict[str, Any]:
        """Returns the key by which a new file gets the shared tools and state."""
        folder = self._place.folder
        if found := [name for name in (_WORLD, _BASE) if (folder / name).exists()]:
            return {"extends": found[0]}
        if (base := self._place.base()).keys() <= {"extends"}:
            return base
        self._write(folder / _BASE, f"# The tools and the state of that file, without its test.\n{as_yaml(base)}")
        return {"extends": _BASE}

    async def _batch(self, target: Target, count: int) -> tuple[list[Accepted], list[Dropped], int]:
        """Returns what was kept, what was not, and how many were kept only after a repair."""
        kept, duplicates, waiting, repaired = list[Accepted](), list[Dropped](), list[Dropped](), 0
        for attempt in range(1 + REPAIRS):
            if not (wanted := count - len(kept) - len(duplicates)):
                break
            proposed = proposals_in(await self._ask(target, waiting, wanted - len(waiting)))[:wanted]
            names, earlier = {each.name for each in proposed}, waiting
            waiting = []
            for proposal in proposed:
                try:
                    kept.append(await target.accept(proposal))
                    repaired += attempt > 0 and any(each.name in (proposal.name, "") for each in earlier)
                except Rejected as fault:
                    (duplicates if fault.reason == DUPLICATE else waiting).append(_dropped(proposal, fault))
            waiting += [each for each in earlier if each.name and each.name not in names][: wanted - len(proposed)]
        unwritten = count - len(kept) - len(duplicates) - len(waiting)
        return kept, [*duplicates, *waiting, *[Dropped("", NOT_WRITTEN, "")] * unwritten], repaired

    async def _ask(self, target: Target, rejected: Sequence[Dropped], new: int) -> str:
        numbers = {part: at for at, part in enumerate(self._prompt.parts, 1)}
        lines = (f"[{numbers[part]}] {text}" if part else text for line in self._prompt.lines() for text, part in line)
        sections = ["The agent's prompt, with its lines numbered:\n" + "\n".join(lines), target.instructions()]
        if rejected:
            sections.append(writer_guide.REPAIR)
            sections += [f"```yaml\n{each.text[:4000].strip()}\n```\nIts fault: {each.detail}" for each in rejected]
        if new and isinstance(target, TestsTarget):
            sections.append(writer_guide.WRITE.format(count=new))
        messages = [from_system(writer_guide.SYSTEM), from_user("\n\n".join(sections))]
        return (await self._writer.ask(messages)).text

    async def always_failed(self, scenarios: Sequence[Scenario]) -> list[Trace]:
        """Runs the current agent, and returns an episode of each scenario in which it failed every trial."""
        variant, model = self._experiment.variants[0], next(iter(self._experiment.models))
        experiment = replace(
            self._experiment, pairs=[(variant, each) for each in scenarios], every_scenario=list(scenarios)
        )
        estimate = Estimate(experiment, "try them on the agent")
        for prepared in [prepare(variant, each) for each in scenarios]:
            estimate.add(model, prepared)
        self._config.progress.say(str(estimate))
        self._config.progress.start(None)
        names, failed = [each.id for each in scenarios], list[Trace]()
        for trial in range(1, 2 if experiment.models[model].trials_are_copies else TRIALS + 1):
            episodes = (EpisodeId(experiment.name, model, variant.id, name, trial) for name in names)
            plan = [PlannedEpisode(*each) for each in enumerate(episodes)]
            finished = await evaluate_plan(plan, Runner(experiment, MemoryStore(), self._config), self._config)
            traces = [each.trace for each in sorted(finished, key=lambda each: each.number)]
            for ending in (trace.ending for trace in traces if trace.ending.kind == "error"):
                raise CouldNotRun(ending.detail)
            failed = [trace for trace in traces if not succeeds(trace)]
            names = [trace.episode.scenario for trace in failed]
        return failed


def _dropped(proposal: Proposal, fault: Rejected) -> Dropped:
    return Dropped(proposal.name, fault.reason, fault.detail, proposal.text)
