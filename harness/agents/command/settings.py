"""The keys under `agent` in variants.yaml that describe a command."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Final, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from harness.common.yaml_files import Map
from harness.config.schema import ExpressionField, Name, Names, Spec, TemplateField, ValueField, as_list, without_nulls
from harness.config.templates.names import Use


def _compiled(source: Any, flags: int = 0) -> re.Pattern[str]:
    try:
        return re.compile(str(source), flags)
    except re.error as error:
        raise ValueError(f"this is no regular expression ({error}). Put it in single quotes") from None


def _pattern(source: Any) -> re.Pattern[str]:
    if (pattern := _compiled(source)).fullmatch(""):
        raise ValueError("this also matches an empty text. Have it match only what varies")
    return pattern


def _host(source: Any) -> str:
    if not (isinstance(source, str) and re.fullmatch(r"[\w.*-]+|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:]*", source)):
        raise ValueError("give a host alone, with no scheme, port or path, as in api.example.com or '*.example.com'")
    return str(source)


def _of_another_provider(variables: list[str]) -> list[str]:
    if served := [name for name in variables if name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")]:
        raise ValueError(f"the app reaches the proxy with {served[0]}, so that is always a dummy. Remove it here")
    return variables


def _words(source: Any) -> Any:
    if isinstance(source, str):
        raise ValueError('no shell reads this, so list its words, as in [python, app.py, "{{ task }}"]')
    return source


class FunctionMock(NamedTuple):
    file: str
    name: str  # with those of the classes and functions around it, as in Shop.refund


class RouteMock(NamedTuple):
    method: str
    path: re.Pattern[str]
    parameters: tuple[str, ...]  # the names of the path's groups


MCP: Final = "mcp"
Mock = FunctionMock | RouteMock | Literal["mcp"]


def _mock(source: Any) -> Mock:
    if source == MCP:
        return MCP
    if function := re.fullmatch(r"(.+\.py):(\w+(?:\.\w+)*)", str(source)):
        return FunctionMock(function[1], function[2])
    if re.search(r"/(?::\w|<\w)", str(source)):
        raise ValueError("write an argument of the path in braces, as in GET /orders/{order}")
    if route := re.fullmatch(r"(?i)(GET|POST|PUT|PATCH|DELETE)\s+(/(?:[^\s?{}]|\{[\w-]+\})*)", str(source)):
        pieces = re.split(r"\{([\w-]+)\}", route[2].rstrip("/"))
        pattern = "([^/]*)".join(map(re.escape, pieces[::2])) + "/?"
        return RouteMock(route[1].upper(), re.compile(pattern), tuple(pieces[1::2]))
    raise ValueError("give a function such as shop.py:refund, a route such as GET /orders/{order}, or the word mcp")


AnswerChoice = Literal["output", "last_line", "last_reply"] | re.Pattern[str]


def _answer_choice(source: Any) -> Any:
    if isinstance(source, dict) and list(source) == ["pattern"]:
        return _compiled(source["pattern"], re.MULTILINE)
    if source not in ("output", "last_line", "last_reply"):
        raise ValueError("choose output, last_line or last_reply, or give a pattern, as in {pattern: 'Answer: (.*)'}")
    return str(source)


class HttpSettings(Spec):
    noun = '"http"'

    url: TemplateField
    method: Literal["POST", "GET", "PUT"] = "POST"
    headers: Annotated[dict[Name, ValueField], BeforeValidator(without_nulls)] = {}
    body: ValueField | None = None
    answer: ExpressionField | None = None
    ready: str | None = None
    late: float | None = Field(None, ge=0)  # seconds to wait after each response, for calls that come after it

    @property
    def uses(self) -> list[Use]:
        return [use for each in (self.url, self.body, *self.headers.values()) if each for use in each.uses]


class CommandSettings(Spec):
    noun = '"agent"'

    command: Annotated[list[TemplateField], BeforeValidator(_words), Field(min_length=1)] = []
    http: HttpSettings | None = None
    cwd: str = "."
    env: Annotated[dict[Name, TemplateField], BeforeValidator(without_nulls)] = {}
    mock: Annotated[dict[Name, Annotated[Mock, PlainValidator(_mock)]], BeforeValidator(without_nulls)] = {}
    output_tools: Names = []
    answer: Annotated[AnswerChoice, PlainValidator(_answer_choice)] | None = None
    real_tools: Names = []
    real_keys: Annotated[Names, AfterValidator(_of_another_provider)] = []
    allow_hosts: Annotated[list[Annotated[str, PlainValidator(_host)]], BeforeValidator(as_list)] = []
    mask: Annotated[list[Annotated[re.Pattern[str], PlainValidator(_pattern)]], BeforeValidator(as_list)] = []
    deadline: float = Field(60, gt=0)  # seconds for one run of it, without those spent waiting for the model

    @classmethod
    def of(cls, setting: Any) -> Self | None:
        """Returns None unless this value of `agent` is a mapping with any of these keys."""
        return cls.parse(setting) if isinstance(setting, Map) and setting.keys() & cls.model_fields.keys() else None

    @property
    def uses(self) -> list[Use]:
        return [use for word in (*self.command, *self.env.values()) for use in word.uses]


@dataclass(frozen=True)
class Command:
    settings: CommandSettings
    folder: Path
    key_variables: frozenset[str]  # those that harness.yaml names for the keys of its models

    def runs_itself(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.settings.real_tools)

    def answers_by(self, tool: str) -> bool:
        return any(fnmatchcase(tool, pattern) for pattern in self.settings.output_tools)

    def gets_calls_to(self, tool: str) -> bool:
        """Returns whether the model's calls to this tool can do no harm in the app, and so go to it untouched."""
        return tool in self.settings.mock or self.answers_by(tool)


def files_in(command: Sequence[str], folder: Path) -> list[Path]:
    """Returns the files that a command names, by path or as a module, as in `python -m shop.main`."""
    words = [word.rpartition("=")[2] for word in command[1:]]
    modules = [word.partition(":")[0].replace(".", "/") for word in words]
    names = [*words, *(f"{module}{ending}" for module in modules for ending in (".py", "/__main__.py"))]
    names += [program for program in command[:1] if program.endswith((".py", ".sh", ".js"))]
    return [Path(path) for name in names if os.path.isfile(path := os.path.normpath(folder / name))]  # noqa: PTH113
