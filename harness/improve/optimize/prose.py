"""Takes a writer's new text for a template. Only its prose is kept: every tag in the result is the user's own."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

from jinja2 import Environment, TemplateSyntaxError

from harness.common.phrases import listed
from harness.common.redaction import redact
from harness.config.templates.as_written import SINGLE_BRACES, is_format_string

Reason = Literal["no_text", "too_long", "lost_variable", "template_code", "does_not_render", "copies_a_case"]
Kind = Literal["prose", "value", "statement", "comment", "escape"]

_LEXER = Environment(keep_trailing_newline=True)
_KINDS: dict[str, Kind] = {"variable": "value", "raw": "value", "block": "statement", "comment": "comment"}
_FORMAT_FIELD = re.compile(r"\{\{|\}\}|\{[^{}]*\}")
_OPENS_A_TAG = re.compile(r"\{[{%#]|\$\{")
ANY_PLACEHOLDER = re.compile(r"[{}]|\$(?=[^\W\d])")
"""This is what str.format, an f-string or a shell could take for code, in a prompt that an app may pass through one."""


class Rejected(Exception):
    """A candidate is not worth running. `detail` goes to the writer, so it never quotes a case."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


class Piece(NamedTuple):
    kind: Kind
    text: str

    @property
    def is_tag(self) -> bool:
        return self.kind not in ("prose", "escape")

    @property
    def key(self) -> str:
        """Returns what two spellings of one tag have in common."""
        return "".join(self.text.split())


Syntax = Callable[[str], list[Piece]]


def jinja(source: str) -> list[Piece]:
    """Jinja's own lexer finds the tags, since a pattern would end one at braces within it."""
    pieces, done, position = [], 0, 0
    opened: tuple[Kind, int] | None = None
    try:
        for _, token, text in _LEXER.lex(source):
            start = source.index(text, position)
            position = start + len(text)
            name, _, edge = token.partition("_")
            if edge == "begin":
                opened = _KINDS[name], start
            elif edge == "end" and opened:
                end = start + len(text.rstrip())
                pieces += [Piece("prose", source[done : opened[1]]), Piece(opened[0], source[opened[1] : end])]
                opened, done = None, end
    except TemplateSyntaxError as error:
        raise Rejected("does_not_render", f"It is not valid Jinja: {error.message}.") from None
    if opened:
        raise Rejected("does_not_render", "It opens a tag, and never closes it.")
    return [*pieces, Piece("prose", source[done:])]


def placeholders(pattern: re.Pattern[str]) -> Syntax:
    """Returns a syntax whose only tags are the matches of a pattern."""

    def pieces_of(source: str) -> list[Piece]:
        pieces, done = [], 0
        for found in pattern.finditer(source):
            kind: Kind = "escape" if found[0] in ("{{", "}}") else "value"
            pieces += [Piece("prose", source[done : found.start()]), Piece(kind, found[0])]
            done = found.end()
        return [*pieces, Piece("prose", source[done:])]

    return pieces_of


def single_braces(source: str) -> list[Piece]:
    return placeholders(_FORMAT_FIELD if is_format_string(source) else SINGLE_BRACES)(source)


def plain_text(source: str) -> list[Piece]:
    return [Piece("prose", source)]


class Prose:
    """Is a text of the user's, in sections that its statements divide."""

    def __init__(
        self, text: str, syntax: Syntax, sent: str | None = None, code: re.Pattern[str] = _OPENS_A_TAG
    ) -> None:
        """A section whose words are not in `sent` stays as it is, since no episode would test a change of it.

        A new text may hold a match of `code` only if this one does.
        """
        self.text, self._syntax, self._sent, self._code = text, syntax, sent, code
        self._pieces = syntax(text)
        self._tags = {piece.key: piece for piece in self._pieces if piece.is_tag}

    @property
    def tags(self) -> list[str]:
        return [tag.text for tag in self._tags.values() if tag.kind != "comment"]

    @property
    def has_words_to_change(self) -> bool:
        return any(any(_lines(section)) and self._is_sent(section) for section in _sections(self._pieces))

    def _is_sent(self, section: Sequence[Piece]) -> bool:
        return self._sent is None or all(redact(line) in self._sent for line in _lines(section))

    def rewritten(self, text: str) -> str:
        """Returns the new text with the original's tags in it. Raises Rejected unless it has just those."""
        pieces = self._syntax(text)
        keys = {piece.key for piece in pieces if piece.is_tag}
        if lost := [tag.text for key, tag in self._tags.items() if key not in keys and tag.kind != "comment"]:
            raise Rejected("lost_variable", f"It lost {listed(lost)}.")
        if keys - self._tags.keys():
            raise Rejected("template_code", "It has a template tag or a placeholder of its own.")
        if marks := self._code_in(pieces) - self._code_in(self._pieces):
            raise Rejected("template_code", f"It has {' and '.join(sorted(marks))}, which could be read as code.")
        old, new = _sections(self._pieces), _sections(pieces)
        if list(map(_skeleton, old)) != list(map(_skeleton, new)):
            raise Rejected("template_code", "It moved or repeated a {% %} tag, or moved another tag past one.")
        kept = (theirs if self._is_sent(own) else own for own, theirs in zip(old, new, strict=True))
        return "".join(self._spelt(piece) for section in kept for piece in section)

    def _code_in(self, pieces: Sequence[Piece]) -> set[str]:
        return {found for piece in pieces if piece.kind == "prose" for found in self._code.findall(piece.text)}

    def _spelt(self, piece: Piece) -> str:
        return piece.text if not piece.is_tag or piece in self._pieces else self._tags[piece.key].text


def _sections(pieces: Sequence[Piece]) -> list[list[Piece]]:
    sections: list[list[Piece]] = [[]]
    for piece in pieces:
        if piece.kind == "statement":
            sections.append([])
        sections[-1].append(piece)
    return sections


def _skeleton(section: Sequence[Piece]) -> set[str]:
    return {piece.key for piece in section if piece.kind in ("value", "statement")}


def _lines(section: Sequence[Piece]) -> Iterator[str]:
    lines = (line.strip() for piece in section if piece.kind == "prose" for line in piece.text.splitlines())
    return (line for line in lines if re.search(r"\w", line))
