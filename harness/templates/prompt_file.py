"""A role's template file, which renders to messages."""

import traceback
from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, TemplateError, nodes

from harness.core.errors import BadFile, Where, suggest
from harness.core.messages import Message, from_system
from harness.templates import names
from harness.templates.compiled import Context, compiling, evaluation_error
from harness.templates.environment import COLLECTOR, render


class PromptFile:
    """A role's template, with the files that it includes."""

    def __init__(self, environment: Environment, name: str, named_at: Where) -> None:
        self._trees: dict[str, tuple[nodes.Template, Where]] = {}
        self.may_include_more = False  # by a name that it computes, or of a file that may be missing
        self._load(environment, name, named_at)
        self._compiled = environment.get_template(name)
        self.where = self._trees[name][1]
        self.files = list(self._trees)  # from the prompt's folder
        self.uses = names.uses(list(self._trees.values()))
        self.mentions = {name.name for tree, _ in self._trees.values() for name in tree.find_all(nodes.Name)}
        self.builds_messages = any(tree.find(nodes.ExtensionAttribute) for tree, _ in self._trees.values())

    def _load(self, environment: Environment, name: str, named_at: Where) -> None:
        assert environment.loader
        try:
            source, file, _ = environment.loader.get_source(environment, name)
        except TemplateError as error:
            raise BadFile(named_at, f"{error.message}. Create it, or correct the name.") from None
        where = Where(file or name, 1)
        with compiling(where):
            environment.get_template(name)
            tree = environment.parse(source)
        self._trees[name] = tree, where
        for node in tree.find_all((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):
            other = getattr(vars(node)["template"], "value", None)
            if not isinstance(other, str) or getattr(node, "ignore_missing", False):
                self.may_include_more = True
            elif other not in self._trees:
                self._load(environment, other, where.below(node.lineno - 1))

    def validate_levels(self, factors: Mapping[str, Mapping[str, Any]]) -> None:
        for tree, start in self._trees.values():
            for factor, level, where in names.compared_levels(tree, start):
                if factor in factors and level not in factors[factor]:
                    mend = suggest(level, factors[factor]) if isinstance(level, str) else "Put quotes around it."
                    raise BadFile(where, f'the factor "{factor}" has no level {level!r}. {mend}')

    def render(self, context: Context) -> list[Message]:
        """The messages that its blocks build, or else its text as the system message."""
        messages: list[Message] = []
        try:
            text = render(self._compiled, {**context, COLLECTOR: messages})
        except Exception as error:
            files = {where.file for _, where in self._trees.values()}
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files]
            raise evaluation_error(
                Where(frames[-1].filename, frames[-1].lineno) if frames else self.where, error
            ) from error
        if not self.builds_messages:
            return [from_system(text)]
        if stray := text.strip():
            raise BadFile(Where(self.where.file), f'"{stray[:40]}" is outside every message block. Move it into one.')
        return messages
