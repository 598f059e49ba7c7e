"""Makes the files of a new project from an agent's system prompt and its tool definitions."""

from pathlib import Path

from harness.common.errors import ConfigError, Where
from harness.common.files import shown
from harness.common.phrases import listed
from harness.common.yaml_files import as_yaml, located
from harness.config.places import Places
from harness.config.scenario_tools import tools_from
from harness.config.written_prompt import WrittenPrompt, WrittenSettings
from harness.starter.drafts import to_decide
from harness.starter.links import SCENARIO_FOLDER, NewProject, path_from, reads_from
from harness.types import Notice

EXPERIMENT = "agent"
_SHARED = "_tools.yaml"
_PROMPT_FOLDER = f"prompt_variants/{EXPERIMENT}"


def project_for_system(root: Path, system: Path, definitions: Path | None, model: str) -> NewProject:
    places = Places(root.absolute(), tuple(path.absolute().parent for path in (system, definitions) if path))
    settings = WrittenSettings.parse(located({"file": system.name}, Where("--system")))
    blanks = list(dict(WrittenPrompt(settings, places, system.absolute().parent).unknown_names(())))
    tools = _names_in(definitions, places) if definitions else []
    shared, notes = "# What every scenario has in common.\nversion: 1\n", []
    if blanks:
        question = f"What does the app fill in for {listed(blanks)} in the prompt?"
        shared += to_decide(question) + as_yaml({"vars": {name: name for name in blanks}})
        notes.append(Notice("to_decide", f"This is still to decide, in {SCENARIO_FOLDER}/{_SHARED}: {question}"))
    if definitions:
        where = {"tool_definitions": path_from(root / SCENARIO_FOLDER, definitions)}
        shared += as_yaml(reads_from(root, [definitions.parent]) | where)
        shared += (
            "# A default answer is enough to test which calls are made. For real ones, write rules in its place.\n"
        )
        shared += as_yaml({"tools": {name: {"rules": [{"default": True, "say": "OK"}]} for name in tools}})
    prompt = {"file": path_from(root / _PROMPT_FOLDER, system), "then_task": True}
    variants = reads_from(root, [system.parent]) | {"prompt": prompt, "reply": {"format": "tool_calls"}}
    experiment = {"question": "Does the agent follow its prompt?", "prompt": EXPERIMENT, "repeat": 3}
    example = f"calls is calling({tools[0]!r})" if tools else "finish is like('help')"
    first = as_yaml({"extends": _SHARED, "task": "Hello. What can you help me with?"})
    first += to_decide("What should the agent do for this task? Until you say, anything passes. For example:")
    return NewProject(
        {
            f"{_PROMPT_FOLDER}/variants.yaml": as_yaml(variants),
            f"{SCENARIO_FOLDER}/{_SHARED}": shared,
            f"{SCENARIO_FOLDER}/first.yaml": f"{first}# checks:\n#   right: {example}\n",
            "harness.yaml": as_yaml(
                {"version": 1, "models": {"default": {"name": model}}, "experiments": {EXPERIMENT: experiment}}
            ),
        },
        notes,
    )


def _names_in(definitions: Path, places: Places) -> list[str]:
    if not (tools := tools_from(definitions.name, places, definitions.absolute().parent, Where("--tools"))):
        raise ConfigError(Where(shown(definitions), 1), "this defines no tool. List some, or leave out --tools.")
    return list(map(str, tools))
