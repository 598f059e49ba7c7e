"""Reads and writes baselines/EXPERIMENT.jsonl, which docs/architecture.md describes.

Every line stands alone, and the lines are sorted, so that git can merge what two branches add.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from harness.common.errors import ConfigError, Where
from harness.common.files import file_name, read_text, shown, write_text
from harness.common.json_data import digest
from harness.config.agent_files import Part, PartKind, ignored_files, reached_from, text_or_digest, tool_parts
from harness.config.experiment import Experiment
from harness.config.fingerprint import HASH_LENGTH, part_hashes
from harness.config.project import BASELINES, is_own
from harness.config.scenario import Scenario
from harness.gate.trials import Scoring, Trial, is_same
from harness.runs.analysis import ArmKey
from harness.runs.matching import counterparts
from harness.scorers.row import Row
from harness.types import Record

FORMAT = 1
MOST_TRIALS = 10_000
Key = tuple[str, str, str]
"""Names a line: a model, a variant, and the key of a scenario."""
Columns = dict[str, list[Any]]
"""Holds a value for each trial, by name. One value alone stands for all the trials."""

_OF_THE_LINE = ("experiment", "model", "variant", "scenario", "trial", "family", "counts", "others", "further_causes")
_ATTRIBUTES = "# Two branches may each add lines. Keep both.\n*.jsonl merge=union linguist-generated\n"


class StoredPart(Record, frozen=True):
    kind: PartKind
    name: str
    digest: str
    text: str | None = None  # unless it may hold a secret, or is too long


class StoredAgent(Record, frozen=True):
    """Holds the prompt that gave some of the results."""

    agent: str  # a digest of the rest
    format: int
    parts: list[StoredPart]
    masks: list[str] = []
    app_prompts: dict[str, str] = {}  # for each variant of an app, the system prompt of its first request
    code: dict[str, str] = {}  # for an app with a tool that is not mocked, a digest of each file of its source

    @property
    def digests(self) -> dict[Part, str]:
        return {Part(part.kind, part.name): part.digest for part in self.parts}


class StoredResults(Record, frozen=True):
    """Holds the trials of one variant on one model and scenario."""

    variant: str
    model: str
    scenario: str
    format: int
    trials: int
    results: Columns
    counts: Columns
    measures: Columns
    episodes: Columns  # the other fields of `Trial`
    checks: list[str]
    harms: list[str]
    fingerprint: str  # the hashes of `fingerprints`, joined
    agent: str
    family: str
    tools: str  # a digest of how they were shown. In the agent's line, each new scenario would change that line.

    @classmethod
    def of(cls, trials: Sequence[Trial], scenario: Scenario, hashes: Iterable[str], agent: str) -> "StoredResults":
        [tools] = tool_parts([scenario]).values()
        rows = [msgspec.to_builtins(trial.row) for trial in trials]
        return cls(
            variant=trials[0].row.variant,
            model=trials[0].row.model,
            scenario=scenario.key,
            format=FORMAT,
            trials=len(trials),
            results=_columns([{key: row[key] for key in row if key not in _OF_THE_LINE} for row in rows]),
            counts=_columns([row["counts"] for row in rows]),
            measures=_columns([row["others"] for row in rows]),
            episodes=_columns([{name: getattr(trial, name) for name in Trial._fields[1:]} for trial in trials]),
            checks=list(scenario.checks),
            harms=list(scenario.file.harms),
            fingerprint="".join(sorted(hashes)),
            agent=agent,
            family=scenario.family,
            tools=digest(tools),
        )

    @property
    def key(self) -> Key:
        return self.model, self.variant, self.scenario

    @property
    def hashes(self) -> set[str]:
        return {self.fingerprint[at : at + HASH_LENGTH] for at in range(0, len(self.fingerprint), HASH_LENGTH)}

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.checks, self.harms)

    @property
    def made(self) -> str:
        return str(max(self.episodes["recording"]))

    def as_trials(self, scenario: str = "", family: str = "") -> dict[int, Trial]:
        """Returns the trials by number, under the id that the scenario has now. Raises if the line is misshapen."""
        trials = {}
        for at in range(self.trials):
            names = {"model": self.model, "variant": self.variant, "scenario": scenario, "family": family}
            columns = {"counts": _cells(self.counts, at), "others": _cells(self.measures, at)}
            row = msgspec.convert(_cells(self.results, at) | names | columns | {"trial": at + 1}, Row)
            episode = _cells(self.episodes, at)
            trials[at + 1] = msgspec.convert([row, *(episode[name] for name in Trial._fields[1:])], Trial)
        return trials

    def extends(self, old: "StoredResults") -> bool:
        """Returns whether it holds all the trials of the other, as they were."""
        own = self.as_trials()
        return all(number in own and is_same(trial, own[number]) for number, trial in old.as_trials().items())

    def is_whole(self) -> bool:
        groups = self.results, self.counts, self.measures, self.episodes
        lengths = {len(values) for columns in groups for values in columns.values()}
        return (
            bool(self.fingerprint)
            and 0 < self.trials <= MOST_TRIALS
            and lengths <= {1, self.trials}
            and all(trial.row.success in (0, 1) for trial in self.as_trials().values())
        )


def _columns(rows: Sequence[Mapping[str, Any]]) -> Columns:
    columns = {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}
    return {name: values[:1] if values.count(values[0]) == len(values) else values for name, values in columns.items()}


def _cells(columns: Columns, at: int) -> dict[str, Any]:
    return {name: values[at % len(values)] for name, values in columns.items()}


@dataclass
class BaselineFile:
    lines: dict[Key, StoredResults] = field(default_factory=dict)
    agents: dict[str, StoredAgent] = field(default_factory=dict)

    @property
    def first_agent(self) -> StoredAgent:
        """Returns the agent of the oldest results. Those that were filled in later may be of another."""
        lines = sorted(self.lines.values(), key=lambda line: line.made)
        agent, tools = self.agents[lines[0].agent], {line.family: line.tools for line in reversed(lines)}
        parts = [*agent.parts, *(StoredPart("tools", family, shown_as) for family, shown_as in tools.items())]
        return msgspec.structs.replace(agent, parts=parts)

    @property
    def arms(self) -> list[ArmKey]:
        return list(dict.fromkeys(key[:2] for key in self.lines))

    def replaced_in(self, newer: "BaselineFile") -> Iterator[tuple[StoredResults, StoredResults]]:
        """Yields each line whose results the newer file has anew, and the line that it has for it."""
        successors = {old: new for new, old in counterparts(self.arms, newer.arms).items()}
        for key, old in self.lines.items():
            new = newer.lines.get((*successors[key[:2]], old.scenario)) if key[:2] in successors else None
            if new and new != old and not (new.key == key and new.extends(old)):
                yield old, new

    def write(self, path: Path) -> None:
        agents = [self.agents[name] for name in {line.agent for line in self.lines.values()}]
        lines = sorted(msgspec.json.encode(each).decode() for each in (*agents, *self.lines.values()))
        write_text(path, "".join(f"{line}\n" for line in lines))
        if not (attributes := path.with_name(".gitattributes")).exists():
            write_text(attributes, _ATTRIBUTES)


def fingerprints(experiment: Experiment) -> dict[str, frozenset[str]]:
    """Returns the fingerprint of each scenario: a hash of each part, and of each file nearby that its Python uses."""

    @cache
    def beside(source: Path) -> frozenset[str]:
        folder = source.parent
        nearby = [path.relative_to(folder) for depth in ("*", "*/*") for path in folder.glob(depth)]
        names = [path.as_posix() for path in nearby if is_own(path) and path.name != source.name]
        used = {folder / name for name in reached_from([source], folder, names) if (folder / name).is_file()}
        used -= ignored_files(folder, used)  # which another machine lacks
        return frozenset(digest([path.name, text_or_digest(path)])[:HASH_LENGTH] for path in used)

    hashes = part_hashes(experiment)
    return {
        each.id: hashes[each.id].union(*(beside(path.resolve()) for path in each.code))
        for each in experiment.every_scenario
    }


def path_of(experiment: Experiment) -> Path:
    return experiment.root / BASELINES / f"{file_name(experiment.name)}.jsonl"


def read(path: Path, name: str = "") -> BaselineFile | None:
    """Returns None if there is no such file. A message calls it `name`, if that is given."""
    if not path.exists():
        return None
    found, name = BaselineFile(), name or shown(path)
    for number, text in enumerate(read_text(path, limit=None).split("\n"), 1):
        if not text.strip():
            continue
        if isinstance(line := _line(text, Where(name, number)), StoredAgent):
            found.agents[line.agent] = line
        elif line.key not in found.lines or found.lines[line.key].made < line.made:  # a merge keeps both
            found.lines[line.key] = line
    if not found.lines or any(line.agent not in found.agents for line in found.lines.values()):
        raise _damaged(Where(name), "some of its lines are missing")
    return found


def _line(text: str, where: Where) -> StoredAgent | StoredResults:
    if text.startswith(("<<<<<<<", "=======", ">>>>>>>", "|||||||")):
        raise ConfigError(where, "this baseline has a merge conflict. Keep the lines of both sides, without the marks.")
    try:
        data = msgspec.json.decode(text)
        if data["format"] > FORMAT:
            problem = f"this baseline has format {data['format']}, and this release reads {FORMAT}"
            raise ConfigError(where, f"{problem}. Upgrade prompt-harness.")
        if "variant" not in data:
            return msgspec.convert(data, StoredAgent)
        if (line := msgspec.convert(data, StoredResults)).is_whole():
            return line
    except (ValueError, LookupError, TypeError, ZeroDivisionError):
        pass
    raise _damaged(where, "this line cannot be read")


def _damaged(where: Where, problem: str) -> ConfigError:
    hint = "Restore it from version control, or delete it and make a new one with harness baseline."
    return ConfigError(where, f"this baseline is damaged: {problem}. {hint}")
