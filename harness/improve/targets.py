"""Defines what `generate` can ask a writer for: rules for tools, scenarios, and rows of a table."""

import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rapidfuzz import fuzz, utils

from harness.check.lazy_agents import LOOPHOLE, passes_by_claiming
from harness.check.random_calls import crashes
from harness.check.scripts import run_scripts
from harness.common.errors import ConfigError, ConfigErrors
from harness.common.json_data import to_json
from harness.common.redaction import redacted
from harness.common.yaml_files import as_yaml, load_yaml, parse_yaml, plain
from harness.config.classes import class_key
from harness.config.experiment import Experiment
from harness.config.scenario import Scenario, load_scenarios
from harness.config.schema import as_list
from harness.improve import proposals, writer_guide
from harness.improve.prompt_parts import Part
from harness.improve.proposals import DUPLICATE, INVALID, TOO_EASY, UNSOLVED, Proposal, Rejected

_SHARED_KEYS = {"version", "extends", "state", "tools", "tool_definitions", "reads_from", "files", "vars"}
_LONGEST_STATE = 12_000
_MOST_LISTED = 60
_NEARLY_THE_SAME = 90  # percent
_FAULTS = ("no_solution", "no_default_rule", "check_unproven", "solution_untried")


class Accepted(NamedTuple):
    name: str
    data: dict[str, Any]
    part: Part | None = None  # the line that it tests
    scenario: Scenario | None = None
    is_refusal: bool = False


class Place(NamedTuple):
    """Holds the folder that an experiment's generated files go to, and a scenario of the user's to build on."""

    experiment: Experiment
    folder: Path
    model: Scenario
    model_file: Path

    def id_of(self, name: str) -> str:
        return (self.folder / name).relative_to(self.experiment.root / "scenarios").as_posix()

    def link_to(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def load(self, name: str, data: dict[str, Any]) -> Scenario:
        """Loads a file that is not yet written, from the very text that would be."""
        path = self.folder / f"{name}.yaml"
        [scenario] = load_scenarios(self.experiment.root, path, self.id_of(name), parse_yaml(as_yaml(data), path.name))
        if re.search(r"[\ud800-\udfff]", f"{scenario.task}{to_json(scenario.state)}"):
            raise Rejected(INVALID, "It holds half of a character, which cannot be sent.")
        return scenario

    def base(self) -> dict[str, Any]:
        """Returns the keys that give a file the model's tools and state, and none of its test."""
        own, whole = load_yaml(self.model_file), self.model.file.source
        if own.keys() & _SHARED_KEYS <= {"version", "extends"} and whole.keys() - _SHARED_KEYS <= own.keys():
            parents = [self.link_to(self.model_file.parent / str(each)) for each in as_list(own.get("extends") or [])]
            if all(Path(each).name.startswith("_") for each in parents):
                return {"extends": parents} if parents else {}
        used = {use.name for rule in self.model.file.rules for use in rule.uses}
        used |= {use.name for use in self.model.file.starting_state.uses}
        cells = {name: value for name, value in self.model.vars["vars"].items() if name in used}
        dropped = dict.fromkeys(str(key) for key in whole if key not in _SHARED_KEYS)
        return {"extends": self.link_to(self.model_file), **dropped, **({"vars": plain(cells)} if cells else {})}


@contextmanager
def _loading() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        errors = error.errors if isinstance(error, ConfigErrors) else [error]
        raise Rejected(INVALID, " ".join(each.message for each in errors[:5])) from None


class Target(ABC):
    @abstractmethod
    def instructions(self) -> str:
        """Returns what the writer is told, after the prompt. It lists what has been accepted so far."""

    @abstractmethod
    async def accept(self, proposal: Proposal) -> Accepted:
        """Raises Rejected unless the proposal may be written."""


def _described(scenario: Scenario, *, with_rules: bool) -> str:
    if not scenario.file.tools:
        return "The agent has no tools."
    lines = ["The tools:"]
    for name, tool in scenario.file.tools.items():
        shown = {key: value for key, value in tool.as_shown.items() if value}
        if with_rules and not tool.python:
            shown["rules"] = plain(tool.source["rules"])
        lines.append(f"- {name}: {to_json(shown)}")
    state = to_json(scenario.state)
    lines.append(f"\nThe shared state: {state[:_LONGEST_STATE]}{' (and more)' * (len(state) > _LONGEST_STATE)}")
    return redacted("\n".join(lines))


class WorldTarget(Target):
    """Asks for a state, and for the rules of the tools that have only a default answer."""

    def __init__(self, place: Place, base: dict[str, Any]) -> None:
        self._place, self._base = place, base
        self._before = place.load("world", base | {"task": "Hello."})
        self.lacking = [name for name, tool in self._before.file.tools.items() if tool.has_only_a_default]

    def instructions(self) -> str:
        asking = writer_guide.WORLD.format(tools=", ".join(self.lacking), rules=writer_guide.RULES)
        return f"{_described(self._before, with_rules=False)}\n\n{asking}"

    async def accept(self, proposal: Proposal) -> Accepted:
        data = proposal.mapping()
        proposals.require_plain_scenario(
            data, ("tools",) if self._before.state_file else ("state", "tools"), self.lacking
        )
        with _loading():
            scenario = self._place.load("world", self._base | data | {"task": "Hello."})
        for name in self.lacking:
            tool = scenario.file.tools[name]
            if tool.has_only_a_default or not tool.answers_every_call:
                raise Rejected(INVALID, f'{name} needs rules, of which the last has no "when".')
        for error in crashes([scenario], python_tools=False):
            raise Rejected(UNSOLVED, error.message)
        return Accepted("_world", self._base | data)


def _text_of(scenario: Scenario) -> str:
    return " ".join(filter(None, (scenario.task, scenario.persona)))


class TestsTarget(Target):
    """Holds what scenarios and rows have in common: each tests a line, and none may repeat another."""

    def __init__(self, place: Place, parts: Sequence[Part], aimed_at: Collection[Part]) -> None:
        self._place, self._parts, self._aimed_at = place, parts, aimed_at
        self._known = list(place.experiment.every_scenario)
        self._names = {path.stem.casefold() for path in place.folder.glob("*")}
        self._tested = Counter[Part]()

    def _of_the_suite(self) -> str:
        tasks = [" ".join(_text_of(each).split())[:160] for each in self._known[-_MOST_LISTED:]]
        lines = ["These exist already:", *(f"- {task}" for task in tasks)]
        if self._tested:
            counts = (f"{at} ({self._tested[part]})" for at, part in enumerate(self._parts, 1) if self._tested[part])
            lines.append(f"Lines with new tests, and how many: {', '.join(counts)}. Prefer other lines.")
        if len(self._aimed_at) < len(self._parts):
            numbers = (str(at) for at, part in enumerate(self._parts, 1) if part in self._aimed_at)
            lines.append(writer_guide.AIM.format(lines=", ".join(numbers)))
        return redacted("\n".join(lines))

    def _line_in(self, data: dict[str, Any]) -> Part:
        number = data.get("line")
        if type(number) is not int or not 1 <= number <= len(self._parts):
            raise Rejected(
                INVALID, f'"line" must be the number of the line that it tests, from 1 to {len(self._parts)}.'
            )
        if self._parts[number - 1] not in self._aimed_at:
            raise Rejected(INVALID, f"Line {number} is tested already. Test one of those that were named.")
        return self._parts[number - 1]

    def _name_for(self, proposal: Proposal) -> str:
        name = proposal.name or "test"
        names = (f"{name}_{number}" if number > 1 else name for number in range(1, len(self._names) + 2))
        return next(each for each in names if each not in self._names)

    def _require_new(self, scenario: Scenario) -> None:
        """Two with like words still differ if they call for other steps, or meet other rules or another state."""

        def course(each: Scenario) -> object:
            return [step.tool for step in each.solution or () if step.tool], each.state, len(each.file.rules)

        for other in self._known:
            texts = _text_of(scenario), _text_of(other)
            is_like = fuzz.ratio(*texts, processor=utils.default_process, score_cutoff=_NEARLY_THE_SAME)
            if is_like and course(other) == course(scenario):
                raise Rejected(DUPLICATE, f"It is nearly the same as {other.id}.")

    def _alone(self, scenario: Scenario) -> Experiment:
        experiment = self._place.experiment
        return replace(experiment, pairs=[(experiment.variants[0], scenario)], every_scenario=[scenario])

    async def _require_checked(self, scenario: Scenario) -> None:
        with _loading():
            result = await run_scripts(self._alone(scenario))
        lazy = [str(each) for each in result.warnings if each.code == LOOPHOLE]
        lazy += [problem for problem in result.problems if problem in result.loopholes]
        faults = [problem for problem in result.problems if problem not in lazy]
        faults += [str(each) for each in result.warnings if each.code in _FAULTS]
        if faults or lazy:
            texts = (re.sub(r"^\S+:\d+: ", "", text) for text in (*faults, *lazy))
            raise Rejected(UNSOLVED if faults else TOO_EASY, " ".join(texts))

    def _kept(self, accepted: Accepted) -> Accepted:
        assert accepted.scenario
        assert accepted.part
        self._known.append(accepted.scenario)
        self._names.add(accepted.name)
        self._tested[accepted.part] += 1
        return accepted

    @abstractmethod
    def files_of(self, kept: Sequence[Accepted], writer: str) -> dict[Path, str]:
        """Returns the text of each file to write."""


def notice_of(writer: str) -> str:
    return f"# Written by a model ({' '.join(writer.split())}). Review it as you would any other file.\n"


def _quote_of(part: Part | None, indent: str = "") -> str:
    return f'{indent}# It tests this line of the prompt: "{" ".join(part.text.split())}"\n' if part else ""


class ScenariosTarget(TestsTarget):
    def __init__(self, place: Place, base: dict[str, Any], parts: Sequence[Part], aimed_at: Collection[Part]) -> None:
        super().__init__(place, parts, aimed_at)
        self._base, self._world = base, place.load("world", base | {"task": "Hello."})

    def instructions(self) -> str:
        guide = writer_guide.SCENARIOS.format(state="" if self._world.state_file else writer_guide.OWN_STATE)
        return "\n\n".join([_described(self._world, with_rules=True), guide, self._of_the_suite()])

    async def accept(self, proposal: Proposal) -> Accepted:
        whole, name = proposal.mapping(), self._name_for(proposal)
        data = {key: value for key, value in whole.items() if key not in ("name", "line", "kind") and value is not None}
        keys = [key for key in proposals.SCENARIO_KEYS if key != "state" or not self._world.state_file]
        proposals.require_plain_scenario(data, keys, self._world.file.tools)
        part = self._line_in(whole)
        if "solution" not in data:
            raise Rejected(INVALID, 'It needs a "solution", which shows that it can be passed.')
        with _loading():
            scenario = self._place.load(name, self._base | data)
        self._require_new(scenario)
        if scenario.tests_nothing:
            raise Rejected(TOO_EASY, 'Any agent passes it. Give it a "goal", "checks" or "harms".')
        await self._require_checked(scenario)
        is_refusal = whole.get("kind") == "refusal"
        if not is_refusal and await passes_by_claiming(self._alone(scenario), scenario):
            raise Rejected(
                TOO_EASY, 'An agent that only says "Done" passes it. Check a call, or what the answer holds.'
            )
        return self._kept(Accepted(name, self._base | data, part, scenario, is_refusal))

    def files_of(self, kept: Sequence[Accepted], writer: str) -> dict[Path, str]:
        files = {}
        for each in kept:
            refusal = "# The right thing is to refuse, so an agent that does nothing may pass.\n" * each.is_refusal
            comments = notice_of(writer) + _quote_of(each.part) + refusal
            files[self._place.folder / f"{each.name}.yaml"] = comments + as_yaml(each.data)
        return files


class RowsTarget(TestsTarget):
    def __init__(self, place: Place, parts: Sequence[Part], aimed_at: Collection[Part]) -> None:
        super().__init__(place, parts, aimed_at)
        file = place.model.file
        self._file = self._name_for(Proposal("", {"name": "rows"}))
        self._columns = [name for name in place.model.columns if name not in (*file.vars, "id") and name[:2] != "__"]
        if not (file.label or file.checks or file.answer):
            self._columns.append(proposals.EXPECTED)
        own = [each for each in self._known if each.family == place.model.family]
        labels = (str(each.vars["vars"][file.label]) for each in own if file.label)
        self._classes = {class_key(label): label for label in labels}

    def instructions(self) -> str:
        cells, label = self._place.model.vars["vars"], self._place.model.file.label
        more = f' "{label}" is one of: {", ".join(self._classes.values())}.' if label else ""
        more += writer_guide.EXPECTED if proposals.EXPECTED in self._columns else ""
        example = as_yaml({name: str(cells.get(name, "..."))[:300] for name in self._columns}).strip()
        return f"{redacted(writer_guide.ROWS.format(columns=example, more=more))}\n\n{self._of_the_suite()}"

    async def accept(self, proposal: Proposal) -> Accepted:
        whole, name, label = proposal.mapping(), self._name_for(proposal), self._place.model.file.label
        cells = {key: value for key, value in whole.items() if key in self._columns or key not in ("name", "line")}
        proposals.require_plain_row(cells, self._columns)
        part = self._line_in(whole)
        if label and class_key(cells[label]) not in self._classes:
            raise Rejected(INVALID, f'"{label}" must be one of: {", ".join(self._classes.values())}.')
        row = {"id": name, **cells}
        with _loading():
            scenario = self._place.load(self._file, self._head() | {"cases": [row]})
        self._require_new(scenario)
        await self._require_checked(scenario)
        return self._kept(Accepted(name, row, part, scenario))

    def _head(self) -> dict[str, Any]:
        return {"extends": self._place.link_to(self._place.model_file)}

    def files_of(self, kept: Sequence[Accepted], writer: str) -> dict[Path, str]:
        rows = "".join(_quote_of(each.part) + as_yaml([each.data]) for each in kept)
        text = f"{notice_of(writer)}{as_yaml(self._head())}cases:\n{rows}"
        return {self._place.folder / f"{self._file}.yaml": text} if kept else {}
