"""Finds the prose in a prompt's files, and puts a new text in its place."""

import json
import os
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import yaml

from harness.common.errors import ConfigError
from harness.common.files import read_text
from harness.common.json_data import storable
from harness.config.experiment import Experiment
from harness.config.places import is_link
from harness.config.prompt import Variant
from harness.config.templates.as_written import is_format_string
from harness.config.written_prompt import WrittenPrompt, is_chat
from harness.improve.optimize.prose import Prose, Rejected, Syntax, jinja, single_braces
from harness.types import SYSTEM_ROLES

_DATA_ENDINGS = (".json", ".jsonl", ".yaml", ".yml")


class _Place(NamedTuple):
    """Says where a text stands in its file."""

    text: str
    before: str
    after: str
    spellings: Callable[[str], list[str]] = lambda text: [text]  # the ways to write another there, the best first


class FileText:
    def __init__(self, key: str, path: Path, name: str, template: WrittenPrompt | None, sent: str) -> None:
        """`key` is the prompt's own name for the file, and `name` is its path from the project's root."""
        self.key, self.name, self.source, self._path, self._template = key, name, read_text(path), path, template
        self._place = self._place_in(self.source)
        self._has_single_braces = bool(template and template.settings.syntax == "single_braces")
        syntax: Syntax = single_braces if self._has_single_braces else jinja
        self.prose = Prose(self._place.text.strip(), syntax, sent)

    def source_with(self, text: str) -> str:
        """Returns the whole file. Raises Rejected if the text would be read as anything but itself."""
        place, own = self._place, self.prose.text
        if text == own:
            return self.source
        if self._has_single_braces and is_format_string(own) != is_format_string(text):
            raise Rejected("does_not_render", "It has a brace that is no placeholder, and is not doubled.")
        padded = place.text.replace(own, text, 1)
        for spelling in place.spellings(padded):
            source = f"{place.before}{spelling}{place.after}"
            with suppress(ConfigError, Rejected):
                if (found := self._place_in(source)).text == padded and found.after.strip() == place.after.strip():
                    return source
        raise Rejected("does_not_render", "It would be read as a link, as chat messages or as several prompts.")

    def _place_in(self, source: str) -> _Place:
        own = self._template.source_in(source) if self._template else source
        start = source.index(own)
        is_data = is_chat(own) or (self._template and self._path.suffix in _DATA_ENDINGS)
        if not is_data or (not self._template and is_chat(self.source)):
            return _Place(own, source[:start], source[start + len(own) :])
        node = _instructions_in(own)
        end = start + len(own[: node.end_mark.index].rstrip())
        is_block_yaml = not own.lstrip().startswith(("[", "{", '"'))
        line = own.splitlines()[node.start_mark.line]
        indent = " " * (len(line) - len(line.lstrip("- ")) + 2)

        def spellings(text: str) -> list[str]:
            quoted, head = json.dumps(text, ensure_ascii=False), "|" if text.endswith("\n") else "|-"
            return [f"{head}\n{textwrap.indent(text.rstrip(), indent)}", quoted] if is_block_yaml else [quoted]

        text = storable(node.value)  # YAML leaves the halves of an escaped surrogate pair apart
        return _Place(text, source[: start + node.start_mark.index], source[end:], spellings)


def _instructions_in(chat: str) -> yaml.ScalarNode:
    """Returns the text of the first system message, or else of the first message."""

    def value(node: yaml.Node | None, key: str) -> yaml.Node | None:
        entries = node.value if isinstance(node, yaml.MappingNode) else ()
        return next((item for name, item in entries if name.value == key), None)

    try:
        node = yaml.compose(chat.replace("\t", " ") if chat.lstrip().startswith(("[", "{")) else chat, yaml.SafeLoader)
    except yaml.YAMLError:
        node = None
    node = value(node, "messages") or node
    if isinstance(node, yaml.SequenceNode) and node.value:
        system = (each for each in node.value if getattr(value(each, "role"), "value", "") in SYSTEM_ROLES)
        node = value(next(system, node.value[0]), "content")
    if isinstance(node, yaml.SequenceNode):
        node = next(filter(None, (value(each, "text") for each in node.value)), None)
    if not isinstance(node, yaml.ScalarNode) or is_link(node.value):
        raise Rejected("does_not_render", "Its messages are put together by a template or by links.")
    return node


def texts_in_files(experiment: Experiment, variant: Variant, sent: str) -> Iterator[FileText]:
    """Yields each file of the starting role that has prose in it. `sent` is what its first requests hold."""
    if not (template := variant.templates.get(variant.start)):
        return
    written = template if isinstance(template, WrittenPrompt) else None
    if written and written.is_a_function:
        return
    for key in [written.settings.file] if written else template.files:
        path = experiment.prompt.folder / key
        with suppress(Rejected):  # its text can still be rewritten as it is sent
            file = FileText(key, path, Path(os.path.relpath(path, experiment.root)).as_posix(), written, sent)
            if file.prose.has_words_to_change:
                yield file
