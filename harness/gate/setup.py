"""Chooses a gate's baseline, and finds what the change under test is."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.cassettes.exchange import Policy
from harness.common.errors import ConfigError, HarnessError
from harness.common.files import shown
from harness.common.phrases import listed
from harness.common.platforms import command_line
from harness.config.agent_files import Part
from harness.config.experiment import Experiment
from harness.config.fingerprint import fingerprint_of
from harness.config.project import ProjectFolder
from harness.gate import baseline_file
from harness.gate.baseline_file import BaselineFile
from harness.gate.baselines import Baseline, Replacement, from_file, from_ref, from_run, replacements
from harness.gate.changes import Changes, since_stored
from harness.gate.merge_base import Base, BaseFiles, files_of, find_base, nearer
from harness.gate.refs import against_ref
from harness.gate.rules import validate_gate
from harness.runs import folder
from harness.runs.matching import aligned
from harness.types import Notice


@dataclass(frozen=True)
class Setup:
    head: Experiment
    baseline: Baseline
    changes: Changes | None  # since the base, or else since the baseline. For a run folder they are known later.
    base: BaseFiles | None = None  # where the base has this experiment
    drift: Changes | None = None  # of the agent since the baseline
    replaced: list[Replacement] = field(default_factory=list)
    notes: list[Notice] = field(default_factory=list)

    @property
    def is_black_box(self) -> bool:
        return any(variant.agent.live_effects for variant in self.head.variants)

    def policy(self, *, accepts_test_changes: bool) -> Policy:
        """Returns how recordings must match, so that none of the old agent can hide the change."""
        known = [each for each in (self.changes, self.drift) if each]
        return Policy(
            trusted_masks=next((each.masks for each in known if each.masks is not None), frozenset()),
            trusts_recorded_masks=accepts_test_changes,
            needs_address=any(each.touch("address") for each in known),
            exact_schemas=any(each.touch("tools") for each in known),
            replays=not self.is_black_box,
        )


Load = Callable[[ProjectFolder], Experiment]


@contextmanager
def set_up(
    settings: Path, load: Load, against: str | None, target: str | None, *, accepts_test_changes: bool
) -> Iterator[Setup]:
    """`against` is a git ref or a run folder. Without it the baseline is the stored one."""
    root, is_run = settings.parent, bool(against and Path(against, folder.SUMMARY).exists())
    with ExitStack() as stack:
        ref = stack.enter_context(against_ref(settings, against, load)) if against and not is_run else None
        head = ref.head if ref else load(ProjectFolder(settings))
        validate_gate(head)
        base = _base(root, target, against, is_run)
        files = stack.enter_context(files_of(base, root)) if base else None
        former = replace(head, name=files.former_name(head)) if files else head
        changes, old = (files and files.changes(former)) or (None, None)
        if ref:
            yield Setup(head, from_ref(ref), changes or ref.changes, files if changes else None, ref.changes)
        elif against:
            before = aligned(folder.load(Path(against)), fingerprint_of(head))
            yield Setup(head, from_run(against, before, head), changes, files if changes else None)
        else:
            yield _with_stored(
                head, baseline_file.path_of(former), files, changes, old.own if old else None, accepts_test_changes
            )


def _base(root: Path, target: str | None, against: str | None, is_run: bool) -> Base | None:
    if target or not against:
        return find_base(root, target)
    try:
        base = find_base(root, None)
    except HarnessError:  # what was named is then all that there is to compare with
        return None
    return base if is_run or not base else nearer(root, base, against)


def _with_stored(
    head: Experiment,
    former: Path,
    files: BaseFiles | None,
    changes: Changes | None,
    at_base: Experiment | None,
    accepts: bool,
) -> Setup:
    """`former` is the baseline's path at the base, which differs if the experiment was renamed."""
    path = baseline_file.path_of(head)
    name, current = path.relative_to(head.root).as_posix(), baseline_file.read(path)
    # With the agent as it is at the base, this change's own results are those of the base's agent.
    is_same_agent = bool(changes and not changes.agent and not changes.shares_files)
    stored, untested, notes = None, [], []
    try:
        if files:
            stored = baseline_file.read(files.fetch_committed(former.resolve()), f"{files.base.name}:{shown(former)}")
    except ConfigError as error:
        if not (is_same_agent and current):  # so that the change which repairs it can be merged
            raise
        notes.append(Notice("baseline_repaired", f"The baseline here was used. {error}"))
    if not (file := stored or current):
        raise HarnessError(
            f"There is no baseline at {shown(path)}. Store one from the agent as it is now, and commit it:  "
            f"{command_line('harness', 'baseline', head.name, '--record')}"
        )
    pairs = list(stored.replaced_in(current)) if stored and current else []
    is_replaced = any(old.hashes == new.hashes for old, new in pairs)  # the rest were filled in for edited tests
    if current and is_same_agent:
        file = current
    elif current and accepts:
        known = {line.scenario for line in file.lines.values()}
        lines = {key: line for key, line in current.lines.items() if line.scenario in known}
        if pairs or not lines:  # without its new scenarios, which could offset a loss, unless it has no others
            file = BaselineFile(lines or current.lines, current.agents)
    replaced = replacements(stored, current, head) if stored and current and (is_replaced or accepts) else []
    drift = since_stored(file.first_agent, head)
    baseline = from_file(name, file, head, at_base)
    if any(new != old for new, old in baseline.arms.items()):
        drift = replace(drift, agent=[*drift.agent, Part("unknown", "the choice of variant or model")])
    own = changes or drift
    if is_replaced and not is_same_agent:
        untested.append(Notice("baseline_replaced", f"The agent changed, and the results in {name} were replaced."))
    moved = former.resolve() if current else None
    if files and (vanished := [shown(each) for each in files.changed_baselines if not each.exists() and each != moved]):
        if is_same_agent:
            notes.append(Notice("baseline_vanished", f"This change deletes {listed(vanished)}."))
        else:
            untested.append(Notice("baseline_vanished", f"The agent changed, and {listed(vanished)} is gone."))
    if files and not stored and not notes:
        notes.append(Notice("baseline_new", f"{files.base.name} has no {name}, so the one here was used."))
    own = replace(own, untested=untested)
    return Setup(head, baseline, own, files if changes else None, drift, replaced, notes)
