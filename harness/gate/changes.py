"""Finds what differs between the two sides of a gate. Everything belongs either to the agent or to the tests."""

import difflib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness.cassettes.staleness import request_lines
from harness.common.errors import CouldNotRun
from harness.common.files import shown
from harness.common.json_data import digest
from harness.common.phrases import listed
from harness.common.redaction import redact
from harness.config.agent_files import (
    SCRIPTS,
    Part,
    PartKind,
    agent_files,
    agent_parts,
    differing_parts,
    ignored_files,
    is_dotenv,
    is_source,
    masks_of,
    may_read_any_file,
    outside_git,
    reached_from,
    stored_parts,
    text_or_digest,
    tool_parts,
    tracked_among,
    used_files,
)
from harness.config.checkout import Checkout
from harness.config.experiment import Experiment
from harness.config.fingerprint import fingerprint_of, scenario_sources, weakenings
from harness.config.project import find_settings
from harness.gate.app_code import code_digests, code_in, code_of_app
from harness.gate.baseline_file import StoredAgent
from harness.gate.checkout import own_files
from harness.gate.old_agent import OldAgent
from harness.runs.analysis import ArmKey
from harness.runs.folder import Results
from harness.runs.matching import changed_scenarios, counterparts
from harness.runs.metadata import RunMetadata
from harness.runs.older_runs import removed_tests
from harness.types import Notice, Trace

_MOST_DIFF_LINES = 400


_FOR_PEOPLE = re.compile(
    r"(?:.*/)?(?:(?:README|CHANGELOG|CONTRIBUTING|LICEN[CS]E|CODEOWNERS)(?:\.(?:md|rst|txt))?|\.gitattributes)"
    r"|\.github/workflows/.*"
)


@dataclass(frozen=True)
class Changes:
    agent: list[Part] = field(default_factory=list)  # its parts that differ
    tests: list[str] = field(default_factory=list)  # sentences on what was removed, loosened or edited
    untested: list[Notice] = field(default_factory=list)  # on changes of the agent that the gate cannot vouch for
    diff: list[str] = field(default_factory=list)
    private: set[str] = field(default_factory=set)  # the changed files whose text is never shown
    shares_files: bool = False  # a changed file of the tools may be a part of the agent too
    is_only_other_files: bool = False  # no setting names what is under `agent`, but an app may read any file
    tests_differ: bool = False  # in any way, so by an addition too
    for_people: Sequence[Path] = ()  # changed files such as a README, which are taken to be no part of an app
    code: Sequence[str] = ()  # the changed files of an app's own code
    masks: frozenset[str] | None = None  # those of the old agent, if they are known

    @property
    def rule_out_a_pass(self) -> bool:
        return bool(self.untested or (self.agent and self.tests))

    def touch(self, kind: PartKind) -> bool:
        return any(part.kind == kind for part in self.agent)


def is_opaque(experiment: Experiment) -> bool:
    """Returns whether the agent can change although git shows no change in any file that the project names."""
    return may_read_any_file(experiment) or bool(
        ignored_files(experiment.root, used_files(experiment)) or outside_git(experiment)
    )


def since_ref(checkout: Checkout, base: OldAgent, head: Experiment, changed: Callable[[], list[str]]) -> Changes:
    """`changed` returns the paths that differ, from the top, and sees to it that the checkout has its own."""
    old = base.own or base.experiment
    _refuse_shared_parts(checkout, old)
    before, after = tool_parts(base.experiment.scenarios) | agent_parts(old), agent_parts(head)
    agent = differing_parts(before, after)
    texts = {str(part): (before.get(part, ""), after.get(part, "")) for part in agent}
    agent += _swaps(old, head)
    suites = base.own and fingerprint_of(base.own), fingerprint_of(head)
    if suites[0]:
        tests = weakenings(suites[0], suites[1])
    else:
        problem = in_terms_of_ref(str(base.load_error), checkout, head.root)
        tests = [f"The scenarios of {checkout.name} cannot be read, so any may have changed: {problem}"]
    tools = {path.resolve() for each in head.every_scenario for path in each.code}
    others = _other_files(checkout, old, head, tools, changed)
    texts |= others.of_agent
    if others.of_tools:
        tests.append(f"Files that the Python tools use changed: {listed(others.of_tools)}.")
    private = _private(list(texts), checkout, head)
    return Changes(
        [*agent, *(Part("file", name) for name in others.of_agent)],
        tests,
        diff=unified_diff({name: pair for name, pair in texts.items() if name not in private}),
        private=private,
        shares_files=others.are_shared,
        is_only_other_files=not agent,
        tests_differ=bool(tests) or suites[0] != suites[1],
        for_people=others.for_people,
        code=_code_among(texts, head),
        masks=masks_of(old),
    )


def _code_among(texts: Mapping[str, tuple[str, str]], head: Experiment) -> list[str]:
    """Returns the files among these whose code changed, and which an app may run."""
    names = [name for name, (old, new) in texts.items() if is_source(name) and code_in(name, old) != code_in(name, new)]
    of_app = code_of_app(head) if names else {}
    return [name for name in names if name in of_app]


def _swaps(old: Experiment, head: Experiment) -> list[Part]:
    """Returns each model and each level that harness.yaml now chooses in the place of another."""
    was, now = ({variant.id: variant.levels for variant in side.variants} for side in (old, head))
    found = []
    for (model, variant), (old_model, old_variant) in counterparts(old.arms, every_arm(head)).items():
        found += [f"the model {model}, in the place of {old_model}"] if model != old_model else []
        if variant in now and (levels := now[variant].items() - was[old_variant].items()):
            found += [f"the level {factor}={level}" for factor, level in sorted(levels)]
    return [Part("unknown", text) for text in dict.fromkeys(found)]


def every_arm(head: Experiment) -> list[ArmKey]:
    """Returns the arms that the experiment has, whichever variants this command has chosen."""
    suite = fingerprint_of(head)
    return [(model, variant) for model in suite.models for variant in suite.variants]


def in_terms_of_ref(text: str, checkout: Checkout, root: Path) -> str:
    for folder in (checkout.counterpart(root), Path(checkout.top)):
        for start in (f"{shown(folder)}/", f"{folder}{os.sep}"):
            text = text.replace(start, f"{checkout.name}:")
    return text


def since_stored(old: StoredAgent, head: Experiment) -> Changes:
    """Compares the agent with the one that a baseline holds, which is all that there is outside git."""
    texts, now = {Part(part.kind, part.name): part.text for part in old.parts}, agent_parts(head)
    agent = differing_parts(old.digests, {part: digest(text) for part, text in now.items()})
    shown_parts = [part for part in agent if texts.get(part) is not None]  # a new file may hold anything
    diff = unified_diff({str(part): (texts[part] or "", now.get(part, "")) for part in shown_parts})
    code = [name for name, now in code_digests(head).items() if old.code.get(name, now) != now]
    return Changes(agent, diff=diff, code=code, masks=frozenset(old.masks))


def _private(parts: list[str], checkout: Checkout, head: Experiment) -> set[str]:
    """Returns the files that may hold a secret: a .env, an ignored one, or an untracked one that nothing names."""
    root = head.root.resolve()
    paths = {name: Path(os.path.normpath(root / name)) for name in parts}
    paths = {name: path for name, path in paths.items() if path.exists() or checkout.counterpart(path).exists()}
    if not paths:
        return set()
    untracked = set(paths.values()) - tracked_among(root, paths.values())
    used = used_files(head)
    private = ignored_files(root, untracked) | {
        path for path in untracked if path.exists() and path.resolve() not in used
    }
    return {name for name, path in paths.items() if is_dotenv(path) or path in private}


def _refuse_shared_parts(checkout: Checkout, old: Experiment) -> None:
    variants = old.variants
    read = {
        old.prompt.folder / name for variant in variants for each in variant.templates.values() for name in each.files
    }
    for agent in (variant.agent for variant in variants):
        # A shared interpreter is fine. A shared script, or a shared folder to run in, is the working tree's code.
        read |= {path for path in agent.entry_points if path.suffix in (".py", ".ts", ".sh")}
        read |= {agent.folder} if agent.folder else set()
    for path in (Path(os.path.normpath(path)) for path in read):
        if checkout.is_shared(path):
            name = path.relative_to(checkout.top).as_posix()
            raise CouldNotRun(f"git ignores {name}, so what {checkout.name} had there is unknown. Commit that file.")


class _OtherFiles(NamedTuple):
    of_tools: list[str]
    of_agent: dict[str, tuple[str, str]]  # the old and the new text of each
    are_shared: bool = False
    for_people: Sequence[Path] = ()


def _other_files(
    checkout: Checkout, old: Experiment, head: Experiment, tools: set[Path], changed_files: Callable[[], list[str]]
) -> _OtherFiles:
    """Sorts the changed files that no setting names.

    Files that Python tools use belong to the tests. A user's own agent may read all the rest, and an ignored file may
    be made from any.
    """
    reads_any_file = may_read_any_file(old) or is_opaque(head)
    if not (tools or reads_any_file):
        return _OtherFiles([], {})
    top, base_top, root = Path(checkout.head_top), Path(checkout.top), head.root.resolve()
    changed = changed_files()
    known = {*tools, *agent_files(head), *scenario_sources(head.every_scenario), find_settings(root)}
    known |= {*agent_files(old), *scenario_sources(old.every_scenario)}
    others = [
        name
        for name in changed
        if not ({top / name, base_top / name} & known or (top / name).is_relative_to(root / "scenarios"))
    ]
    used = reached_from(tools, top, own_files(top, root) | set(changed)) if tools and others else set()
    edited = [name for name in others if name in used and (base_top / name).exists()]
    if not reads_any_file:
        return _OtherFiles(edited, {})
    are_shared = any(name in used or top / name in tools for name in changed)
    for_people = {name for name in others if _FOR_PEOPLE.fullmatch(name)}
    if for_people:
        code = [name for name in own_files(top, root) if name.endswith((".py", *SCRIPTS))]
        for_people -= reached_from(used_files(head), top, [*code, *for_people])
    own = {os.path.relpath(top / name, root).replace(os.sep, "/"): name for name in others}
    texts = {
        shown_as: (text_or_digest(base_top / name), text_or_digest(top / name))
        for shown_as, name in own.items()
        if name not in used and name not in for_people
    }
    return _OtherFiles(edited, texts, are_shared, [top / name for name in sorted(for_people)])


def since_run(before: Results, after: Results) -> Changes:
    old, new = before.about, after.about
    if old.agent and new.agent and old.tests and new.tests:
        agent = differing_parts(
            stored_parts(old.agent, old.tests.files, old.models),
            stored_parts(new.agent, new.tests.files, new.models),
        )
    else:
        agent = [Part("unknown", "perhaps any part, since a run folder does not hold this agent")]
    if old.tests and new.tests:
        tests = weakenings(old.tests, new.tests)
    else:
        kept = counterparts(before.analysis.arms, after.analysis.arms).values()
        tests = removed_tests(before.analysis, new, kept)
    if edited := changed_scenarios(old, new):
        tests.append(f"These scenarios differ from that run's, and were not compared: {listed(edited)}.")
    texts = {"model settings": (_model_text(old), _model_text(new))}
    traces = [next(iter(results.traces()), None) for results in (before, after)]
    if traces[0] and traces[1] and traces[0].episode.scenario == traces[1].episode.scenario:
        texts = {"the first request": (_first_request(traces[0]), _first_request(traces[1])), **texts}
    return Changes(agent, tests, diff=unified_diff(texts))


def _first_request(trace: Trace) -> str:
    return "\n".join(line for turn in trace.turns[:1] for line in request_lines({"messages": trace.request(turn)}))


def _model_text(about: RunMetadata) -> str:
    return "\n".join(
        f"{key}: {line}" for key, facts in about.models.items() for line in request_lines(facts.parameters)
    )


def unified_diff(texts: Mapping[str, tuple[str, str]], *, whole: bool = False) -> list[str]:
    """Returns a unified diff. A change that several parts share, as the tools of many scenarios do, is shown once."""
    bodies: dict[tuple[str, ...], str] = {}
    for name, pair in texts.items():
        old, new = (redact(text).splitlines() for text in pair)
        if body := tuple(difflib.unified_diff(old, new, n=2, lineterm=""))[2:]:
            bodies.setdefault(body, name)
    lines = [line for body, name in bodies.items() for line in (f"--- a/{name}", f"+++ b/{name}", *body)]
    if len(lines) > _MOST_DIFF_LINES and not whole:
        return [*lines[:_MOST_DIFF_LINES], f"... and {len(lines) - _MOST_DIFF_LINES:,} more lines"]
    return lines
