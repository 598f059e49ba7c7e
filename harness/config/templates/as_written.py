"""Fills in a text that the user keeps for other programs too, as plain Jinja, Nunjucks or str.format would."""

import json
import re
from collections.abc import Mapping
from functools import lru_cache
from string import Formatter
from typing import Any

from jinja2 import BaseLoader, ChainableUndefined, Undefined, nodes

from harness.common.errors import ConfigError, Where
from harness.common.tables import column_key
from harness.config.templates import names
from harness.config.templates.compiled import compiling, evaluation_error
from harness.config.templates.environment import SafeEnvironment, render

_TAG = re.compile(r"\{%.*?%\}|\{\{.*?\}\}", re.DOTALL)
_UNCLOSED = re.compile(r"\{%(?!.*%\})|\{\{(?!.*\}\})|\{#(?!.*#\})", re.DOTALL)
_NUNJUCKS_WORDS = {
    "===": "==",
    "!==": "!=",
    "elseif": "elif",
    "verbatim": "raw",
    "endverbatim": "endraw",
    "null": "none",
}
_WORD = re.compile(r"""("[^"]*"|'[^']*')|===|!==|(?<![.\w])(?:elseif|(?:end)?verbatim|null)\b""")
SINGLE_BRACES = re.compile(r"(?<!\{)\{([^\W\d][\w ]*)\}(?!\})")


def as_printed(value: Any) -> str:
    """Prints a value as Nunjucks does, except that a mapping is JSON, and not "[object Object]"."""
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, list):
        return ",".join(map(as_printed, value))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return to_compact_json(value) if isinstance(value, dict | bool) else str(value)


def to_compact_json(value: Any, indent: int | None = None) -> str:
    if isinstance(value, Undefined):
        return ""
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":"))


class AsWritten(SafeEnvironment):
    """Keeps all white space. A name that this case lacks is empty, since another case may have it."""

    def __init__(self, loader: BaseLoader | None = None) -> None:
        super().__init__(loader)
        self.trim_blocks = self.lstrip_blocks = False
        self.undefined, self.finalize = ChainableUndefined, as_printed
        self.filters.update(dump=to_compact_json, load=json.loads)

    def getattr(self, obj: Any, attribute: str) -> Any:
        return len(obj) if attribute == "length" and isinstance(obj, str | list) else super().getattr(obj, attribute)


_PLAIN = AsWritten()


class WrittenText:
    def __init__(self, source: str, where: Where, environment: AsWritten = _PLAIN, *, is_lenient: bool = True) -> None:
        """With `is_lenient`, a text with a tag that never closes is no template, as in promptfoo."""
        self.source, self.where = source, where
        self.uses: list[names.Use] = []
        self.tested: set[str] = set()  # the names in its conditions, which may rightly be missing
        self.includes = False
        self._compiled = None
        if re.search(r"\{[{%#]", source) and not (is_lenient and _UNCLOSED.search(source)):
            jinja = _TAG.sub(lambda tag: _WORD.sub(lambda word: word[1] or _NUNJUCKS_WORDS[word[0]], tag[0]), source)
            with compiling(where):
                self._compiled, tree = environment.from_string(jinja), environment.parse(jinja)
            self.uses = names.uses([(tree, where)])
            tests = [node.test for node in tree.find_all((nodes.If, nodes.CondExpr))]  # type: ignore[attr-defined]
            self.tested = {text for test in tests for text, _ in names.paths_in(test)}
            self.includes = any(map(tree.find, (nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)))

    def __call__(self, context: Mapping[str, Any]) -> str:
        if self._compiled is None:
            return self.source
        try:
            return render(self._compiled, context)
        except Exception as error:  # users' templates can raise anything
            raise evaluation_error(self.where, error) from error


def filled_in(text: str, context: Mapping[str, Any], where: Where) -> str:
    if "{" not in text:
        return str(text)
    try:
        return _shared(str(text))(context)
    except ConfigError as error:
        raise ConfigError(where, error.message) from None


@lru_cache(maxsize=256)
def _shared(text: str) -> WrittenText:
    """The rows of a table often hold the same text, and compiling takes long."""
    return WrittenText(text, Where(""))


def is_format_string(source: str) -> bool:
    """Returns whether str.format could read it, and would find only plain {name} placeholders."""
    try:
        parts = list(Formatter().parse(source))
    except ValueError:
        return False
    return all(name is None or (SINGLE_BRACES.fullmatch(f"{{{name}}}") and not spec) for _, name, spec, _ in parts)


def from_single_braces(source: str) -> str:
    """Returns a text with {name} placeholders as Jinja. Doubled braces are single ones, if str.format could read it."""

    def literal(text: str) -> str:
        return text.replace("{", "{{ '{' }}")

    if is_format_string(source):
        return "".join(literal(text) + (_lookup(name) if name else "") for text, name, *_ in Formatter().parse(source))
    return "".join(_lookup(part) if at % 2 else literal(part) for at, part in enumerate(SINGLE_BRACES.split(source)))


def _lookup(name: str) -> str:
    return f"{{{{ {column_key(name) if ' ' in name else name} }}}}"
