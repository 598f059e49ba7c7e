"""Reads what a writer proposes, and lets through only what cannot run code or name a file."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from harness.common.errors import ConfigError
from harness.common.yaml_files import as_yaml, parse_yaml, plain
from harness.improve.writer_guide import ASSERTIONS

_FENCED = re.compile(r"(?ms)^[ \t]*```[\w-]*[ \t]*\n(.*?)(?:^[ \t]*```[ \t]*$|\Z)")
_LONGEST = 100_000
SCENARIO_KEYS = ("task", "state", "tools", "user", "goal", "answer", "checks", "harms", "grace", "given", "solution")
EXPECTED = "__expected"

NOT_WRITTEN = "the writer did not write it"
NOT_YAML = "not YAML"
NOT_ALLOWED = "held more than plain YAML may, such as Python or a path"
INVALID = "not a valid test"
UNSOLVED = "its solution failed, or a rule crashed"
TOO_EASY = "a lazy agent passed"
DUPLICATE = "nearly the same as another"


class Rejected(Exception):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason, self.detail = reason, detail


class Proposal(NamedTuple):
    text: str
    data: Any  # or the Rejected that says why the text cannot be read

    def mapping(self) -> dict[str, Any]:
        if isinstance(self.data, Rejected):
            raise self.data
        if not isinstance(self.data, dict):
            raise Rejected(NOT_YAML, 'This is no YAML mapping, with lines such as "key: value".')
        return self.data

    @property
    def name(self) -> str:
        """Returns a name that is safe in a path, whatever the writer wrote."""
        own = self.data.get("name") if isinstance(self.data, dict) else None
        return re.sub(r"[^a-z0-9]+", "_", str(own or "").lower())[:50].strip("_")


def proposals_in(reply: str) -> list[Proposal]:
    """Takes a block for each, and also a list of them, or several YAML documents."""
    blocks = _FENCED.findall(reply) or [reply]
    found = []
    for text in (part.strip("\n") for block in blocks for part in re.split(r"(?m)^---[ \t]*$", block) if part.strip()):
        if len(text) > _LONGEST:
            found.append(Proposal(text, Rejected(INVALID, f"It is longer than {_LONGEST:,} characters. Shorten it.")))
            continue
        try:
            data = plain(parse_yaml(text, "the block"))
        except ConfigError as error:
            data = Rejected(NOT_YAML, str(error))
        data = data["scenarios"] if isinstance(data, dict) and data.keys() == {"scenarios"} else data
        is_list = isinstance(data, list) and all(isinstance(each, dict) for each in data)
        found += [Proposal(as_yaml(each), each) for each in data] if is_list else [Proposal(text, data)]
    return found


def require_plain_scenario(data: dict[str, Any], keys: Collection[str], tools: Collection[str]) -> None:
    """Every key that can name code, a file or a model is left out of what is allowed."""
    for key in data:
        if key not in keys:
            raise Rejected(NOT_ALLOWED, f'"{key}" is not allowed here. Use only: {", ".join(keys)}.')
    for key in ("state", "tools", "checks", "harms"):
        if not isinstance(data.get(key, {}), dict):
            raise Rejected(NOT_ALLOWED, f'"{key}" must be a mapping.')
    for name, tool in data.get("tools", {}).items():
        if name not in tools:
            raise Rejected(INVALID, f'There is no tool "{name}". The tools are: {", ".join(tools) or "none"}.')
        if not (isinstance(tool, dict) and tool.keys() == {"rules"} and tool["rules"]):
            raise Rejected(NOT_ALLOWED, f'Give the tool "{name}" only "rules".')
    for name, check in data.get("checks", {}).items():
        if not isinstance(check, str):
            raise Rejected(NOT_ALLOWED, f'The check "{name}" must be an expression, and nothing else.')
    if not isinstance(data.get("user", []), list):
        raise Rejected(NOT_ALLOWED, '"user" must be a list of rules.')


def require_plain_row(cells: dict[str, Any], columns: Collection[str]) -> None:
    if cells.keys() != set(columns):
        reason = NOT_ALLOWED if cells.keys() - set(columns) else INVALID
        raise Rejected(reason, f"Give just these columns: {', '.join(columns)}.")
    for name, value in cells.items():
        if not isinstance(value, str | int | float) or re.search(r"file://|\{[{%]", str(value)):
            raise Rejected(NOT_ALLOWED, f'"{name}" must be plain text or a number, with no link and no template.')
    if EXPECTED in cells and str(cells[EXPECTED]).partition(":")[0] not in ASSERTIONS:
        raise Rejected(NOT_ALLOWED, f'"{EXPECTED}" must start with one of {", ".join(ASSERTIONS)}, and a colon.')
