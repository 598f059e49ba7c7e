"""Sets up the old agent of a git ref, and proves that it still is that agent."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec

from harness.agents.isolation import with_head_paths
from harness.cassettes.exchange import AppResult, Policy
from harness.cassettes.folder import CassetteFolder
from harness.cassettes.folder_store import FolderStore
from harness.cassettes.older_formats import BASELINES
from harness.cassettes.recorder import app_result_of, same_result
from harness.cassettes.staleness import diff
from harness.common import git
from harness.common.errors import CouldNotRun, HarnessError
from harness.common.files import file_name, read_text, shown
from harness.common.platforms import command_line
from harness.config.agent_files import outside_git
from harness.config.checkout import Checkout
from harness.config.experiment import Experiment
from harness.config.project import CASSETTES, ProjectFolder
from harness.gate.changes import Changes, in_terms_of_ref, is_opaque, since_ref
from harness.gate.checkout import changed_files, checked_out
from harness.gate.old_agent import OldAgent, experiment_at
from harness.gate.rules import validate_gate
from harness.runner import FinishedEpisode, FixedPlan, PlannedEpisode, RunConfig, Runner, evaluate, plan_of
from harness.types import EpisodeId


class Ref(NamedTuple):
    """Holds the current agent, and an old one that can be run."""

    checkout: Checkout
    head: Experiment
    old: OldAgent
    changes: Changes
    changed_files: Callable[[], list[str]]
    another_checkout: Callable[[], AbstractContextManager[Checkout]]
    older_trials: Path | None = None  # where an earlier release kept the trials that the ref lacks

    def stores(self, policy: Policy) -> tuple[FolderStore, FolderStore]:
        """Returns the head's store and the base's. A request that is the same on both sides is paid for once."""
        current, stored = self.head.root / CASSETTES, self.cassettes
        folder, added = CassetteFolder(current, self.head.name, [stored]), filter(None, [self.older_trials])
        older = [*added, stored, current]
        return (
            FolderStore(self.head, folder, older[::-1], policy),
            FolderStore(self.old.experiment, folder, older, Policy(is_baseline=True)),
        )

    @property
    def cassettes(self) -> Path:
        return self.checkout.counterpart(self.head.root) / CASSETTES


@contextmanager
def against_ref(settings: Path, ref: str, load: Callable[[ProjectFolder], Experiment], name: str = "") -> Iterator[Ref]:
    """Yields both sides, given the current harness.yaml. An error inside names the ref, not its temporary folder."""
    root = settings.parent
    with checked_out(root, ref, name) as checkout:
        working_tree = Checkout.working_tree(Path(checkout.head_top))
        try:
            head = load(ProjectFolder(settings, working_tree))
            validate_gate(head)
            if outside := outside_git(head):
                problem = (
                    f"{shown(min(outside))} lies outside the repository, so what {checkout.name} had there is unknown."
                )
                raise CouldNotRun(f"{problem} Commit it with the project, or compare with a stored baseline.")
            old = experiment_at(checkout, checkout.counterpart(root), head)
            changed = cache(partial(changed_files, checkout, root))
            changes, another = since_ref(checkout, old, head, changed), partial(checked_out, root, ref, name)
            yield Ref(checkout, head, old, changes, changed, another, _older_trials(head, git.commit_of(root, ref)))
        except HarnessError as error:
            raise error.reworded(str(error), in_terms_of_ref(str(error), checkout, root)) from None


def _older_trials(head: Experiment, commit: str) -> Path:
    tree = git.git(head.root, "rev-parse", "--verify", "--quiet", f"{commit}:./{CASSETTES}/{file_name(head.name)}")
    return head.root / CASSETTES / BASELINES / (tree.stdout.decode()[:12] or "unrecorded")


def refuse_leaks(checkout: Checkout) -> None:
    if checkout.leaks.exists():
        problem = read_text(checkout.leaks).partition("\n")[0]
        raise CouldNotRun(f"The agent of {checkout.name} cannot be kept from the working tree's code: {problem}.")


async def prove(ref: Ref, jobs: int) -> Counter[tuple[str, str, str]]:
    """Replays the ref's cassettes with the ref's agent. Returns the trials that match, by model, variant and scenario.

    Raises if that agent may have drifted, through today's packages or ignored files, and does not do as it did.
    """
    on_trial, own = ref.old.experiment, ref.old.own
    code = (path for scenario in (own.every_scenario if own else ()) for path in scenario.code)
    if own and not any(path.suffix == ".py" for path in code):  # old Python must not enter this process
        wanted = {(variant.id, scenario.key) for variant, scenario in on_trial.pairs}
        on_trial = replace(own, pairs=[pair for pair in own.pairs if (pair[0].id, pair[1].key) in wanted])
        has_own_tests = True
    else:
        has_own_tests = not ref.changes.tests
    is_doubted = is_opaque(ref.head) or ref.old.experiment.runs_own_agent
    store = FolderStore(on_trial, CassetteFolder(ref.cassettes, on_trial.name))
    runner, keys = Runner(on_trial, store, RunConfig()), {each.id: each.key for each in on_trial.scenarios}
    matching, problems = set[EpisodeId](), dict[int, list[str]]()

    def recorded(first: EpisodeId) -> Iterator[EpisodeId]:
        trials = (msgspec.structs.replace(first, trial=trial) for trial in count(1))
        return takewhile(lambda episode: store.load(episode, unfinished=False), trials)

    def collect(_: Runner, finished: FinishedEpisode) -> None:
        episode = finished.trace.episode
        if finished.trace.ending.kind != "error":
            matching.add(episode)
        if is_doubted and (lines := _drift(finished, runner, ref.checkout, has_own_tests)):
            problems[finished.number] = [f"In {episode}, {lines[0]}", *lines[1:]]

    firsts = [planned.episode for planned in plan_of(replace(on_trial, repeat=1))]
    plan = (PlannedEpisode(*each) for each in enumerate(episode for first in firsts for episode in recorded(first)))
    if firsts:
        await evaluate(FixedPlan(plan), [runner], RunConfig(jobs=jobs), collect)
    refuse_leaks(ref.checkout)
    if problems:
        raise CouldNotRun(_no_baseline(ref, problems[min(problems)]))
    return Counter(
        {
            (first.model, first.variant, keys[first.scenario]): len(
                list(takewhile(matching.__contains__, recorded(first)))
            )
            for first in firsts
        }
    )


def _drift(finished: FinishedEpisode, runner: Runner, checkout: Checkout, has_own_tests: bool) -> list[str]:
    """Returns how the episode differs from its recording, or nothing. Later trials may be of a still older prompt."""
    trace, agent = finished.trace, runner.prepared_for(finished.trace.episode).variant.agent
    if trace.ending.reason == "stale":
        is_telling = has_own_tests and trace.episode.trial == 1 and (trace.ending.diff or finished.replayed)
        return [f"{trace.ending.detail}:", *(f"  {line}" for line in trace.ending.diff)] if is_telling else []
    if not (agent.is_users_own and finished.origin) or trace.ending.kind == "error":
        return []
    then, now = finished.origin.app, app_result_of(trace)
    if now.crashed and not (then and then.crashed):
        return [f"{trace.ending.detail}", "Its recording shows no such crash."]
    answers = tuple(with_head_paths(answer, checkout) for answer in now.answers or ())
    now = AppResult(answers, now.crashed, then.calls if then else ())  # a call may hold a random id
    if then and then.answers is not None and not same_result(then, now, agent.masks):
        return [
            "the same replies give another answer:",
            *diff(*({"answer": list(each.answers or ())} for each in (then, now))),
        ]
    return []


def _no_baseline(ref: Ref, lines: list[str]) -> str:
    name, experiment = ref.checkout.name, command_line(ref.head.name)
    return "\n".join(
        [
            f"The agent of {name} does not do what {name} recorded, so it is no baseline.",
            *lines,
            "It runs with today's packages and ignored files, and may read others from the working tree. "
            f"If {name} was only never recorded as it is, record it there. "
            f"A stored baseline runs no old code. Make one on {name}:  harness baseline {experiment} --record",
        ]
    )
