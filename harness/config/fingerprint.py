"""Fingerprints the test suite, so that two versions of it can be compared part by part."""

import ast
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from harness.common.files import read_text
from harness.common.json_data import digest
from harness.common.phrases import listed
from harness.common.yaml_files import NOWHERE, plain
from harness.config.experiment import Experiment, combinations
from harness.config.project import select
from harness.config.prompt import variant_id
from harness.config.scenario import Scenario
from harness.config.scenario_file import SameAs
from harness.config.settings import TOLERANCE
from harness.types import Record

_APART = {"version", "extends", "vars", "cases", "tool_definitions", "tools", "solution", "independent", "reads_from"}
# These phrases, and the others that name a part below, are keys in summary.json. Reworded, each would read as removed.
_ENTRIES = {
    "harms": "the harm",
    "measures": "the measure",
    "checks": "the check",
    "state": "the state",
    "files": "the file",
}
_FREE_TO_ADD = {"answer", "goal"}  # to add any other setting changes what was there
_ABSENT_UNLESS_SET = ("promptfoo", "label", "predicted")  # as in the runs of earlier releases
_LENIENCE = ("fail", "exit_4", "pass")
HASH_LENGTH = 8
Digests = dict[str, str]


class SuiteFingerprint(Record, frozen=True):
    files: dict[str, Digests]  # the parts of each scenario file
    cases: dict[str, dict[str, Digests]]  # by file and then by scenario: its vars
    settings: Digests
    lenience: dict[str, float]  # for each rule of the gate, a figure that grows as the rule gets looser
    variants: tuple[str, ...]
    models: tuple[str, ...]
    only: dict[str, tuple[str, ...]]

    def prints(self) -> dict[str, Any]:
        """Returns, for each scenario, the digests of all that its episodes are run and scored by."""
        return {name: (self.files[file], own) for file, cases in self.cases.items() for name, own in cases.items()}


def fingerprint_of(experiment: Experiment) -> SuiteFingerprint:
    """Returns the fingerprint of the whole experiment, whatever one run has selected."""
    settings, scenarios = experiment.settings, experiment.every_scenario
    cases: dict[str, dict[str, Digests]] = {}
    for each in scenarios:
        cases.setdefault(each.family, {})[each.id] = {
            key: digest(value) for key, value in each.vars["vars"].items()
        } | dict(each.digests)
    baseline = {factor: settings.baseline.get(factor, known[0]) for factor, known in experiment.vary.items()}
    levels = combinations(settings, experiment.vary, baseline)
    files: dict[str, Digests] = {}
    for each in {(each.family, *each.code): each for each in scenarios}.values():  # a case may have code of its own
        files[each.family] = files.get(each.family, {}) | parts_of(each)
    embedder = experiment.learning.embedder if any(each.embeds for each in scenarios) else None
    return SuiteFingerprint(
        files=files,
        cases=cases,
        settings={
            "the limits": digest(settings.limits.model_dump(exclude={"source"})),
            **({"the embedder of the checks": digest(embedder.parameters())} if embedder else {}),
            **{
                f"the model of the {channel}": digest(model.parameters())
                for channel, model in experiment.auxiliary.items()
            },
        },
        lenience=dict(_lenience(experiment)),
        variants=tuple(dict.fromkeys(map(variant_id, levels))),
        models=tuple(experiment.models),
        only={
            key: tuple(each.id for each in select(scenarios, globs, NOWHERE)) for key, globs in settings.only.items()
        },
    )


def parts_of(scenario: Scenario) -> Digests:
    file, parts = scenario.file, dict[str, Any]()
    for key in file.keys_for_users():
        if key in _APART:
            continue
        value = plain(file.source.get(key))
        if key == "state" and scenario.state_file:
            value = scenario.state_file.digests
        if key in _ENTRIES:
            parts |= {f'{_ENTRIES[key]} "{name}"': each for name, each in (value or {}).items() if each is not None}
        elif value is not None or key not in (*_FREE_TO_ADD, *_ABSENT_UNLESS_SET):
            parts[f'"{key}"'] = value
    if file.label:  # a new `predicted` changes what the label is compared with
        parts['"predicted"'] = file.predicted and file.predicted.source
    if isinstance(file.goal, SameAs):
        parts['"solution"'] = plain(file.source["solution"])
    for name, tool in file.tools.items():
        behaviour = {key: plain(value) for key, value in tool.source.items() if key not in ("about", "args", "defined")}
        parts[f'the tool "{name}"'] = behaviour
        for key, argument in tool.args.items():
            if argument.get("default") is not None:
                parts[f'the default of "{key}" in "{name}"'] = argument["default"]
    for path in set(scenario.code):
        parts |= {f"{name} in {_name_of(path, scenario)}": code for name, code in _definitions(read_text(path)).items()}
    return {name: digest(value) for name, value in parts.items()}


def _name_of(code: Path, scenario: Scenario) -> str:
    """Returns a file's path from the scenario. Released runs know a lone Python file by its name, which so stays."""
    written = (path for name in scenario.file.checks for path in scenario.checks[name].code)
    own = {*written, *(function.path for function in scenario.functions.values())}
    if code.suffix == ".py" and [path for path in own if path.name == code.name] == [code]:
        return code.name
    return Path(os.path.relpath(code, Path(scenario.file.at().file).absolute().parent)).as_posix()


def part_hashes(experiment: Experiment) -> dict[str, frozenset[str]]:
    """Returns a hash of each part of each scenario. An addition keeps the others, and an edit does not."""
    suite, hashes = fingerprint_of(experiment), {}
    for family, parts in suite.files.items():
        stated = dict.fromkeys((f'"{key}"' for key in _FREE_TO_ADD), "") | parts  # a new goal changes what success is
        shared = frozenset(digest(entry)[:HASH_LENGTH] for entry in (*stated.items(), *suite.settings.items()))
        for name, values in suite.cases[family].items():
            hashes[name] = shared | {digest(["vars", *entry])[:HASH_LENGTH] for entry in values.items()}
    return hashes


@lru_cache(maxsize=64)
def _definitions(source: str) -> dict[str, list[str]]:
    """Returns a module's definitions by name, so that a new function, import or comment changes no existing one."""
    found: dict[str, list[str]] = {"the code": []}
    try:
        statements = ast.parse(source).body
    except SyntaxError:
        return {"the code": [source]}
    for statement in statements:
        match statement:
            case ast.Import(names=names) | ast.ImportFrom(names=names):
                for each in names:
                    found.setdefault(each.asname or each.name, []).append(
                        f"{getattr(statement, 'module', '')} {each.name}"
                    )
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Assign(targets=[ast.Name(id=name)]):
                found.setdefault(name, []).append(ast.unparse(statement))
            case _:
                found["the code"].append(ast.unparse(statement))
    return found


def _lenience(experiment: Experiment) -> Iterator[tuple[str, float]]:
    gate = experiment.settings.gate
    for name, tolerance in {"success": TOLERANCE, **gate.drop, **gate.growth}.items():
        yield f"the rule on {name}", tolerance
    if (main := experiment.settings.main_metric) not in ("success", *gate.drop, *gate.growth):
        yield f"the rule on {main}", TOLERANCE
    for name, bound in gate.bounds.items():
        if bound.max is not None:
            yield f"the upper bound on {name}", bound.max
        if bound.min is not None:
            yield f"the lower bound on {name}", -bound.min
    for scenario in select(experiment.every_scenario, gate.critical, gate.at("critical")):
        yield f"the rule that {scenario.id} is critical", 0
        if scenario.key != scenario.id:  # so that it shows if another row takes its number
            yield f"the rule that {scenario.key} is critical", 0
    for column in experiment.settings.slices:
        yield f"the rule that no slice by {column} breaks", 0
    yield 'the setting "inconclusive"', _LENIENCE.index(gate.inconclusive)
    yield 'the setting "repeat"', -experiment.settings.repeat


def weakenings(old: SuiteFingerprint, new: SuiteFingerprint) -> list[str]:
    """Returns a sentence for each thing that was removed, loosened or edited. Additions are not reported."""
    found = []
    if gone := old.files.keys() - new.files.keys():
        found.append(f"Scenarios were removed: {listed(gone)}.")
    files_with: dict[str, list[str]] = defaultdict(list)
    for file in old.files:
        if file not in new.files:
            continue
        for change in (*_edits(old.files[file], new.files[file]), *_lost_cases(old.cases[file], new.cases[file])):
            files_with[change].append(file)
    found += [f"In {listed(files)}, {change}." for change, files in files_with.items()]
    changes = list(_edits(old.settings, new.settings))
    for name, lenience in old.lenience.items():
        if name not in new.lenience or new.lenience[name] > lenience:
            changes.append(f"{name} was {'loosened' if name in new.lenience else 'removed'}")
    kept = {frozenset(name.split(",")) for name in new.variants}
    changes += [
        f"the variant {name} was removed or renamed" for name in old.variants if frozenset(name.split(",")) not in kept
    ]
    if len(old.models) > 1 or len(new.models) > 1:  # a lone model succeeds a lone model
        changes += [f"the model {name} was removed or renamed" for name in old.models if name not in new.models]
    for factor, allowed in new.only.items():
        if skipped := (set(old.only.get(factor, old.prints())) & new.prints().keys()) - set(allowed):
            changes.append(f'"only" now keeps {factor} off {listed(skipped)}')
    return [*found, *(f"{change[0].upper()}{change[1:]}." for change in changes)]


def _edits(old: Digests, new: Digests) -> Iterator[str]:
    for name, before in old.items():
        if new.get(name) != before:
            yield f"{name} changed" if name in new else f"{name} was removed"


def _lost_cases(old: dict[str, Digests], new: dict[str, Digests]) -> Iterator[str]:
    """Reports the cases that are gone.

    A case is kept if a new one has all its values, so adding a column or a row is allowed.
    """
    lost = []
    for columns in {tuple(values) for values in old.values()}:
        left = Counter(tuple(map(values.get, columns)) for values in new.values())
        for name, values in old.items():
            if tuple(values) == columns:
                left[tuple(values.values())] -= 1
                if left[tuple(values.values())] < 0:
                    lost.append(name)
    if cases := [name.partition("@")[2] for name in lost if "@" in name]:
        yield f"cases were removed or edited ({listed(cases)})"
    elif lost:
        yield '"vars" changed'


def scenario_sources(scenarios: Iterable[Scenario]) -> set[Path]:
    """Returns the YAML files, tables and tool definitions that the scenarios are made from."""
    found = set()
    for scenario in {each.family: each for each in scenarios}.values():
        file = scenario.file
        found |= {Path(where.file) for where in file.source.places.values()} | file.source.files
        found.update(scenario.dataset_files)
        if isinstance(file.state, str):
            found.add(Path(file.at("state").file).parent / file.state)
    return {path.resolve() for path in found}
