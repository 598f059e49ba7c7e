"""Makes the files of a new project that compares prompts on a dataset of test cases."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness.common.errors import ConfigError, HarnessError, Where, suggest
from harness.common.files import read_text, shown
from harness.common.phrases import listed
from harness.common.tables import column_key
from harness.common.yaml_files import as_yaml, load_data, located, plain
from harness.config.cases import Case, Columns, Dataset
from harness.config.classes import Classes, class_key
from harness.config.places import Places
from harness.config.scenario import TO_DECIDE
from harness.config.scripts import names_a_script
from harness.config.templates.as_written import SINGLE_BRACES
from harness.config.written_prompt import WrittenPrompt, WrittenSettings
from harness.parsing.schemas import own_schema
from harness.starter.links import (
    EMBEDDER,
    EXPERIMENT,
    PROMPT_FOLDER,
    SCENARIO_FOLDER,
    NewProject,
    path_from,
    reads_from,
    task_of,
    unused_name,
)
from harness.types import Notice

_LIKELY_LABELS = ("label", "class", "gold_label", "true_label", "expected_label")
_LIKELY_ANSWERS = ("expected", "expected_output", "expected_answer", "answer", "target", "ideal", "reference", "gold")
_MAY_BE_LABELS = ("category", "intent", "sentiment")
_MOST_GROUPS = 12


class Wanted(NamedTuple):
    """Holds the options of `init`."""

    prompts: Sequence[Path]
    cases: Path
    model: str
    label: str | None = None
    inputs: Sequence[str] = ()
    schema: Path | None = None


class _Table:
    def __init__(self, path: Path, places: Places) -> None:
        self.where = Where(shown(path), 1)
        dataset = Dataset(places, path.parent, Columns(), runs_code=False)
        self.cases: list[Case] = dataset.cases(path.name, Where(shown(path)))
        self.files = dataset.files | {
            file for case in self.cases for each in case.assertions.values() for file in each.files
        }
        self.columns: list[str] = list(
            dict.fromkeys(name for case in self.cases for name in case.row.cells if name[:2] != "__")
        )

    def named(self, name: str, flag: str) -> str:
        found = [column for column in self.columns if column_key(column) == column_key(name)]
        if not found:
            raise HarnessError(f'{flag}: the cases have no column "{name}". {suggest(name, self.columns)}')
        return found[0]

    def values(self, column: str) -> set[str]:
        return {class_key(case.row.cells.get(column) or "") for case in self.cases}

    def groups_cases(self, column: str, most: int = _MOST_GROUPS) -> bool:
        """Returns whether the column has a few short values that recur, as a language or a class does."""
        values = self.values(column)
        return 1 < len(values) <= min(most, len(self.cases) / 2) and max(map(len, values)) <= 60


def project_for_prompts(root: Path, wanted: Wanted) -> NewProject:
    folders = [path.absolute().parent for path in (*wanted.prompts, wanted.cases, wanted.schema) if path]
    if Path.cwd() in wanted.cases.absolute().parents:  # a table may link to files anywhere under it
        folders.append(Path.cwd())
    places = Places(root.absolute(), tuple(folders))
    table, levels, used = _Table(wanted.cases, places), dict[str, Any](), dict[str, None]()
    for path in wanted.prompts:
        settings, own = _prompt(path, root, places, table)
        levels[unused_name(Path(path.name.partition(":")[0]).stem, levels)] = {"prompt": settings}
        used |= dict.fromkeys(own)
    label = table.named(wanted.label, "--label") if wanted.label else _label(table, used)
    answer = (
        None if label else next((name for name in _LIKELY_ANSWERS if name in table.columns and name not in used), None)
    )
    rest = [name for name in table.columns if name not in (*used, label, answer, "id")]
    inputs = [table.named(name, "--input") for name in wanted.inputs] or list(used) or [_input(table, rest)]
    slices = [name for name in rest if name not in inputs and table.groups_cases(name)]
    notes = (
        [Notice("label", f'The column "{label}" is the label: an answer must be exactly that class.')] if label else []
    )
    if given_away := [name for name in (*_LIKELY_LABELS, *_LIKELY_ANSWERS, label) if name in inputs]:
        notes.append(Notice("answer_sent", f'The model is sent the column "{given_away[0]}", which may be the answer.'))
    if slices:
        notes.append(Notice("slices", f"Results are split by {listed(slices)}, which the model is not sent."))
    if unused := [name for name in rest if name not in (*inputs, *slices)]:
        hint = f"To send one, name it in a prompt, as {{{{ {unused[0]} }}}}."
        notes.append(Notice("unused_columns", f"No prompt is sent these columns: {listed(unused)}. {hint}"))

    of_prompts = reads_from(root, (path.parent for path in (*wanted.prompts, wanted.schema) if path))
    scenario = as_yaml({"task": task_of(inputs), "cases": path_from(root / SCENARIO_FOLDER, wanted.cases)})
    scenario += as_yaml(allowed) if (allowed := reads_from(root, (path.parent for path in table.files))) else ""
    scenario += "independent: true   # the cases are unrelated, so each counts as a scenario of its own\n"
    reply: dict[str, Any] = {"format": "text", "repair": True, "retries": 0}
    if wanted.schema:
        reply |= {"format": "object", "repair": False, "schema": path_from(root / PROMPT_FOLDER, wanted.schema)}
    if label:
        classes = Classes.of((case.row for case in table.cases), label)
        scenario += as_yaml({"label": label} | _predicted(wanted.schema, label, classes))
    elif not any(case.assertions for case in table.cases):
        question, checks = _open_question(answer)
        scenario += f"# {TO_DECIDE} {question}\n{checks}"
        notes.append(Notice("to_decide", f"This is still to decide, in {SCENARIO_FOLDER}/cases.yaml: {question}"))
    return NewProject(
        {
            f"{PROMPT_FOLDER}/variants.yaml": as_yaml(of_prompts | {"reply": reply, "factors": {"prompt": levels}}),
            f"{SCENARIO_FOLDER}/cases.yaml": scenario,
            "harness.yaml": as_yaml({"version": 1} | _settings(wanted, table, slices)),
        },
        notes,
    )


def _settings(wanted: Wanted, table: _Table, slices: list[str]) -> dict[str, Any]:
    models = {"default": {"name": wanted.model}}
    experiment: dict[str, Any] = {"question": "Which prompt does better?", "prompt": EXPERIMENT, "vary": ["prompt"]}
    kinds = {
        each.kind for case in table.cases for graded in case.assertions.values() for each in graded.assertion.every()
    }
    if "llm-rubric" in kinds:
        experiment["judge"] = "default"
    if "similar" in kinds:
        models["embedder"], experiment["embedder"] = {"name": EMBEDDER}, "embedder"
    experiment |= {"slices": slices} if slices else {}
    return {"models": models, "experiments": {EXPERIMENT: experiment | {"repeat": 3}}}


def _prompt(path: Path, root: Path, places: Places, table: _Table) -> tuple[dict[str, Any], list[str]]:
    """Returns the prompt's settings, and the columns that it reads."""

    def loaded(settings: dict[str, Any]) -> WrittenPrompt:
        here = located(settings | {"file": path.name}, Where("--prompts"))
        return WrittenPrompt(WrittenSettings.parse(here), places, path.absolute().parent)

    settings: dict[str, Any] = {"file": path_from(root / PROMPT_FOLDER, path)}
    columns = {column_key(name): name for name in table.columns}
    if names_a_script(path.name):
        code = read_text(path.with_name(loaded(settings).files[0]))
        return settings, [name for name in table.columns if re.search(rf"\b{re.escape(name)}\b", code, re.IGNORECASE)]
    # Doubled braces around an example of JSON are no valid Jinja, so this is decided before the text is compiled.
    text = read_text(path)
    has_double = any(column_key(name) in columns for name in re.findall(r"\{\{-?\s*(\w+)", text)) or "{%" in text
    if not has_double and any(column_key(name) in columns for name in SINGLE_BRACES.findall(text)):
        settings["syntax"] = "single_braces"
    prompt = loaded(settings)
    prompt.validate_columns(table.columns)
    keys = (column_key(use.key if use.name == "vars" and use.key else use.name) for use in prompt.uses)
    used = list(dict.fromkeys(columns[key] for key in keys if key in columns))
    return settings if prompt.uses else settings | {"then_task": True}, used


def _label(table: _Table, used: Collection[str]) -> str | None:
    unused = [name for name in table.columns if name not in used]
    if stated := [name for name in _LIKELY_LABELS if name in unused]:
        return stated[0]
    is_checked = any(case.assertions for case in table.cases)
    likely = [] if is_checked else [name for name in (*_LIKELY_ANSWERS, *_MAY_BE_LABELS) if name in unused]
    return next((name for name in likely[:1] if table.groups_cases(name, most=200)), None)


def _input(table: _Table, columns: list[str]) -> str:
    """Returns the one column that is the user's message, for prompts that name none."""
    texts = [name for name in columns if not table.groups_cases(name)] or columns
    if len(texts) != 1:
        which = f"which of {listed(texts)} to send" if texts else "which column is the user's message"
        hint = "Choose with --input COLUMN, once for each, or name them in the prompts as {{ column }}."
        raise ConfigError(table.where, f"the prompts name no column, and it is not clear {which}. {hint}")
    return texts[0]


def _predicted(path: Path | None, label: str, classes: Classes) -> dict[str, str]:
    """Returns the field of a structured answer that holds the class."""
    if not path:
        return {}
    fields = own_schema(plain(load_data(path)), Where(shown(path), 1)).schema.get("properties") or {}
    listing = [
        name
        for name, part in fields.items()
        if isinstance(part, dict) and any(map(classes.named_by, part.get("enum", ())))
    ]
    found = [name for name in fields if column_key(name) == column_key(label)] or listing or list(fields)
    if len(found) != 1:
        raise ConfigError(Where(shown(path), 1), f'it is not clear which field holds the class. Call it "{label}".')
    return {"predicted": f"finish.{found[0]}" if found[0].isidentifier() else f"finish[{found[0]!r}]"}


def _open_question(answer: str | None) -> tuple[str, str]:
    if answer:
        question = (
            f'Is it enough that the answer holds the column "{answer}"? For an exact match, write "label: {answer}".'
        )
        return question, f"checks:\n  right: finish is stating({answer})\n"
    question = 'What must an answer hold? Until you say, any passes. For a column of classes, write "label: COLUMN".'
    return question, "# checks:\n#   short: finish | length < 400\n"
