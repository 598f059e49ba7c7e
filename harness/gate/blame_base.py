"""Finds the old agent that `blame` reverts to, when no git ref is named."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from harness.common import git
from harness.common.errors import HarnessError
from harness.common.files import shown, write_text
from harness.config.agent_files import named_files
from harness.config.checkout import Checkout
from harness.config.project import ProjectFolder
from harness.gate import baseline_file
from harness.gate.baseline_file import StoredAgent
from harness.gate.changes import since_stored
from harness.gate.checkout import copy_of
from harness.gate.merge_base import Base
from harness.gate.old_agent import experiment_at
from harness.gate.refs import Ref, against_ref
from harness.gate.setup import Load, set_up


@contextmanager
def old_agent_to_blame(settings: Path, load: Load, target: str | None) -> Iterator[Ref]:
    """Yields what a regression against the stored baseline is best explained by.

    That is the base, if this change touches the agent. Else it is the prompt that the baseline holds, or else the
    commit that wrote the baseline.
    """
    with set_up(settings, load, None, target, accepts_test_changes=False) as setup:
        base = setup.base.base if setup.base else None
    head, path = setup.head, baseline_file.path_of(setup.head)
    if not (base and setup.changes and setup.changes.agent):
        file = baseline_file.read(path)
        if file and setup.drift and setup.drift.touch("file"):
            with _stored_prompt(file.first_agent, load, settings) as ref:
                yield ref
            return
        commit = git.git(head.root, "log", "-1", "--format=%H", "--", str(path)).stdout.decode().strip() if base else ""
        if not commit:
            raise HarnessError(
                f"No file of the agent differs from what {shown(path)} holds, so there is nothing to blame."
            )
        base = Base(commit[:10], commit)
    with against_ref(settings, base.commit, load, base.name) as ref:
        yield ref


@contextmanager
def _stored_prompt(agent: StoredAgent, load: Load, settings: Path) -> Iterator[Ref]:
    head = load(ProjectFolder(settings, Checkout.working_tree(settings.parent.resolve())))
    changes, texts = since_stored(agent, head), {part.name: part.text for part in agent.parts if part.kind == "file"}
    names = [part.name for part in changes.agent if part.kind == "file" and texts.get(part.name, "") is not None]

    @contextmanager
    def checked_out() -> Iterator[Checkout]:
        with copy_of(head, "the baseline") as checkout:
            for name in names:
                if not (path := (checkout.counterpart(head.root) / name).resolve()).is_relative_to(checkout.top):
                    raise HarnessError(
                        f"The baseline's {name} lies outside the project. Name a git ref with --against."
                    )
                path.unlink(missing_ok=True)
                if text := texts.get(name):
                    write_text(path, text)
            yield checkout

    with checked_out() as checkout:
        old = experiment_at(checkout, checkout.counterpart(head.root), head)
        named = {path.resolve() for path in named_files(head)}
        private = {name for name in names if name not in texts and (head.root / name).resolve() not in named}
        from_top = [Path(os.path.relpath(head.root.resolve() / name, checkout.head_top)).as_posix() for name in names]
        yield Ref(checkout, head, old, replace(changes, private=private), lambda: from_top, checked_out)
