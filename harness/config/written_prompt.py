"""A prompt that is sent as it is written: a text, chat messages in JSON or YAML, or a function that returns either."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from harness.common.errors import ConfigError, Where, suggest
from harness.common.files import read_text, shown
from harness.common.tables import column_key
from harness.common.yaml_files import locate, parse_data, plain
from harness.config.images import IMAGE_ENDINGS, image_in
from harness.config.places import Places, is_link
from harness.config.schema import Data, Name, Spec
from harness.config.scripts import Script, Threw, names_a_script, script_in
from harness.config.templates.as_written import SINGLE_BRACES, AsWritten, WrittenText, filled_in, from_single_braces
from harness.config.templates.environment import PromptFiles
from harness.config.templates.names import Use
from harness.types import Message, from_system, from_user

PREFIX, SUFFIX = "__prefix", "__suffix"
MODEL_KEY = "the key of the model"  # not an identifier, so no template can name it
_ROLES = ("system", "developer", "user", "assistant", "tool", "function", "model")
_LEADING_TAGS = r"(?:\s|\{%.*?%\}|\{#.*?#\})*+"
_LOOKS_LIKE_CHAT = re.compile(
    rf"""{_LEADING_TAGS}(?:\[{_LEADING_TAGS}\{{\s*"(?:role|content)"|\{{\s*"messages"\s*:\s*\[)"""
    rf"|(?:#.*\n|---\n|\s)*+{_LEADING_TAGS}(?:messages:\s*)?-\s+\{{?(?:role|content):"
)


class WrittenSettings(Spec):
    noun = '"prompt"'
    file: str
    then_task: bool = False
    syntax: Literal["jinja", "single_braces", "promptfoo"] = "jinja"
    part: int | None = Field(None, ge=1)
    folder: str | None = None  # from which its file:// links start
    config: dict[Name, Data] = {}  # for a function, as is the next
    providers: dict[Name, Data] = {}


def is_chat(text: str) -> bool:
    return bool(_LOOKS_LIKE_CHAT.match(text[:10_000]))


def parts_in(text: str, path: Path) -> list[str]:
    """Returns the prompts in a file that holds several: between lines of ---, or on the lines of JSON Lines."""
    separator = r"\n" if path.suffix == ".jsonl" else r"(?m)^[ \t]*---[ \t]*$"
    return [part.strip() for part in re.split(separator, text) if part.strip()]


class WrittenPrompt:
    """Serves wherever a `PromptFile` does. It sees a case's columns, and no built-in name hides one."""

    builds_messages = True

    def __init__(self, settings: WrittenSettings, places: Places, folder: Path, text: str | None = None) -> None:
        """`text` stands in for the file."""
        self.settings, self._places, self._folder = settings, places, folder
        self._texts: list[WrittenText] = []
        self._script: Script | None = None
        self._is_chat = False
        if text is None and names_a_script(settings.file):
            self._script = script_in(settings.file, places, folder, settings.at("file"), "")
            self._paths, self.where = list(self._script.files), Where(shown(self._script.files[0]))
        else:
            path = places.file(folder, settings.file, settings.at("file")) if text is None else folder / settings.file
            self._paths, self.where = [path], Where(shown(path), 1)
            self._environment = AsWritten(PromptFiles(places, path.parent, {}))
            self._shape = self._compiled(self.source_in(read_text(path) if text is None else text))
        self.files = [Path(os.path.relpath(path, folder)).as_posix() for path in self._paths]
        self.uses = [use for each in self._texts for use in each.uses]
        self.mentions: set[str] = set()
        self.may_include_more = any(each.includes for each in self._texts) or self._paths[0].suffix == ".py"
        self._validated: set[int] = set()

    @property
    def is_a_function(self) -> bool:
        return bool(self._script)

    def source_in(self, text: str) -> str:
        """Returns this prompt's own part of its file's text."""
        settings, path = self.settings, self._paths[0]
        if not settings.part and (settings.syntax != "promptfoo" or path.suffix not in (".txt", ".jsonl")):
            if not text.strip():
                raise ConfigError(self.where, "this prompt is empty. Fill it in.")
            return text if settings.syntax == "promptfoo" else text.removesuffix("\n")
        parts = parts_in(text, path)
        if len(parts) < (settings.part or 1) or (len(parts) > 1 and not settings.part):
            problem = f'{shown(path)} holds {len(parts)} prompts. Choose one by its number, as in "part: 1".'
            raise ConfigError(settings.at("part"), problem)
        return parts[(settings.part or 1) - 1]

    def _compiled(self, source: str) -> Any:
        """Chat messages are parsed first and filled in after, so that no value of a case can change their shape."""
        self._is_chat = is_chat(source)
        if self._is_chat or self._paths[0].suffix in (".json", ".yaml", ".yml"):
            try:
                data = parse_data(source, self.where.file)
            except ConfigError:
                if not re.search(r"\{%|:\s*\{\{|[\[,]\s*\{\{", source):  # which no template explains
                    raise
                self._is_chat = True
            else:
                return self._with_texts(data if isinstance(data, str) else _messages_in(data, self.where))
        return self._text(source, self.where)

    def _with_texts(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {str(key): self._with_texts(value) for key, value in data.items()}
        if isinstance(data, list):
            return list(map(self._with_texts, data))
        if not isinstance(data, str):
            return data
        where = getattr(data, "where", self.where)
        if is_link(data) and "{{" not in data:
            base = self._folder / self.settings.folder if self.settings.folder else self._paths[0].parent
            self._paths.append(path := self._places.linked(base, data, where))
            return image_in(path, where).url() if path.suffix.lower() in IMAGE_ENDINGS else self._linked_text(path)
        return self._text(str(data), where)

    def _linked_text(self, path: Path) -> WrittenText:
        return self._text(read_text(path), Where(shown(path), 1))

    def _text(self, source: str, where: Where) -> WrittenText:
        jinja = from_single_braces(source) if self.settings.syntax == "single_braces" else source
        self._texts.append(WrittenText(jinja, where, self._environment, is_lenient=self.settings.syntax == "promptfoo"))
        return self._texts[-1]

    @property
    def single_braces(self) -> Iterator[tuple[str, Where]]:
        for text in self._texts:
            for found in SINGLE_BRACES.finditer(text.source):
                yield found[1], text.where.below(text.source.count("\n", 0, found.start()))

    def unknown_names(self, columns: Collection[str]) -> Iterator[tuple[str, Where]]:
        known = {*map(column_key, columns), "task", "vars"}
        for text in self._texts:
            unknown = (use for use in text.uses if column_key(use.name) not in known and use.name not in text.tested)
            yield from ((use.name, use.where) for use in unknown)

    def validate_columns(self, columns: Collection[str], of_task: Sequence[Use] = ()) -> None:
        """Raises if it names a column that no case has, or has one in braces that would be sent as they are."""
        if id(columns) in self._validated:  # the cases of a file share them
            return
        for name, where in self.unknown_names(columns):
            raise ConfigError(where, f'the cases have no column "{name}". {suggest(name, columns)}')
        in_task = {column_key(use.name) for use in of_task} if self.settings.then_task else set()
        for use in (use for use in self.uses if in_task == {column_key(use.name)}):
            raise ConfigError(
                use.where, f'"{use.name}" would be sent twice: here, and as the task. Remove "then_task".'
            )
        unused = set(map(column_key, columns)) - {column_key(use.name) for use in self.uses}
        for name, where in self.single_braces if self.settings.syntax == "jinja" else ():
            if column_key(name) in unused:
                hint = f'Write {{{{ {name} }}}}, or set "syntax: single_braces" for this prompt.'
                raise ConfigError(where, f"{{{name}}} would be sent as it is, and not the column's value. {hint}")
        self._validated.add(id(columns))

    def validate_levels(self, factors: Mapping[str, Mapping[str, Any]]) -> None:
        """It sees no factors."""

    def render(self, context: Mapping[str, Any]) -> list[Message]:
        cells, history = context["vars"], context["history"]
        by_key = {column_key(name): value for name, value in cells.items()}
        spelt = {use.name: by_key[column_key(use.name)] for use in self.uses if column_key(use.name) in by_key}
        names = {
            "task": context["task"],
            "vars": cells,
            **({} if self.settings.syntax == "promptfoo" else spelt),
            **cells,
        }
        shape = self._called(self._script, cells, context.get(MODEL_KEY)) if self._script else self._shape
        is_template = not self._script or self.settings.syntax == "promptfoo"  # which fills in a function's result too
        filled = _filled(shape, names, self.where) if is_template else shape
        if isinstance(filled, str):
            filled = f"{cells.get(PREFIX) or ''}{filled}{cells.get(SUFFIX) or ''}"
            if self._is_chat or (self.settings.syntax == "promptfoo" and is_chat(filled)):
                filled = self._parsed(filled)
        elif cells.get(PREFIX) or cells.get(SUFFIX):
            raise ConfigError(self.where, "a case has a prefix or a suffix, which chat messages cannot take.")
        if isinstance(filled, str):
            opening = [from_system(filled) if self.settings.then_task else from_user(filled)]
        else:
            opening = [Message(each) for each in filled]
        return [*opening, *(history if self.settings.then_task else history[1:])]

    def _parsed(self, text: str) -> Any:
        try:
            return plain(_messages_in(parse_data(text, self.where.file), self.where))
        except ConfigError as error:
            hint = "Write each value as {{ name | dump }}, so that its quotes are escaped."
            raise ConfigError(self.where, f"once it is filled in, {error.message} {hint}") from None

    def _called(self, script: Script, cells: Mapping[str, Any], model: str | None) -> Any:
        providers = self.settings.providers
        provider = providers.get(model or "") or next(iter(providers.values()), {"id": model})
        values = {name: value for name, value in cells.items() if not name.startswith("__")}
        try:
            result = script({"vars": values, "provider": provider, "config": self.settings.config})
        except Threw as error:
            raise ConfigError(self.where, f"this prompt raised {error}. Correct it.") from None
        if isinstance(result, dict) and "prompt" in result:
            if result.get("config"):
                hint = 'Put those settings under "parameters" in variants.yaml.'
                raise ConfigError(self.where, f'this prompt returns a "config", which is not supported. {hint}')
            result = result["prompt"]
        if isinstance(result, str) and is_chat(result):
            return self._parsed(result)
        return result if isinstance(result, str) else _messages_in(result, self.where)


def _messages_in(data: Any, where: Where) -> Any:
    if isinstance(data, dict) and "messages" in data:
        if others := data.keys() - {"messages"}:
            hint = 'Leave it out here, and set it in harness.yaml or under "parameters".'
            raise ConfigError(where, f'a prompt holds messages alone, and this has "{min(others)}" too. {hint}')
        data = data["messages"]
    if not isinstance(data, list) or not data:
        raise ConfigError(where, 'this is no list of messages, such as [{"role": "user", "content": "Hello."}].')
    for at, message in enumerate(data):
        place = locate(data, at) if hasattr(data, "places") else where
        role = message.get("role") if isinstance(message, dict) else None
        if not isinstance(role, str) or (role not in _ROLES and "{" not in role):
            raise ConfigError(place, f'message {at + 1} needs a "role". {suggest(role, _ROLES[:5])}')
        if not message.keys() & {"content", "tool_calls", "function_call"}:
            raise ConfigError(place, f'message {at + 1} has no "content". Add it.')
        content = message.get("content")
        if type(content) is int:
            message["content"] = str(content)
        elif not (
            isinstance(content, str | None)
            or (isinstance(content, list) and all(isinstance(each, dict) for each in content))
        ):
            raise ConfigError(place, f'the "content" of message {at + 1} is data, and no text. Put quotes around it.')
    return data


def _filled(shape: Any, names: Mapping[str, Any], where: Where) -> Any:
    if isinstance(shape, dict):
        return {key: _filled(value, names, where) for key, value in shape.items()}
    if isinstance(shape, list):
        return [_filled(each, names, where) for each in shape]
    if isinstance(shape, WrittenText):
        return shape(names)
    return filled_in(shape, names, where) if isinstance(shape, str) else shape
