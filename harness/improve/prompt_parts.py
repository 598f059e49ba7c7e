"""Splits the prompt that an agent sends into parts, finds each in its file, and takes parts out again."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.common.errors import ConfigError, HarnessError
from harness.common.files import read_text
from harness.common.json_data import to_json
from harness.config.agent_files import agent_files
from harness.config.experiment import Experiment
from harness.config.prompt import Variant
from harness.improve.rendering import first_turns
from harness.improve.rewriting import instructions_in
from harness.providers.api import names_offered

_LONG_LINE = 160
_ABBREVIATIONS = ("Dr", "Mr", "Mrs", "Ms", "St", "No", "vs", "e.g", "i.e", "approx", "incl", "Inc", "U.S", r"\d")
_SENTENCE_END = re.compile("".join(rf"(?<!\b{each}\.)" for each in _ABBREVIATIONS) + r"(?<=[.!?])\s+(?=[^a-z\d\s])")
_NOT_PROSE = re.compile(r"\{%-?\s*for\b.*?endfor\s*-?%\}|\{%.*?%\}|\{\{.*?\}\}|\{#.*?#\}", re.DOTALL)
_SAMPLED_SCENARIOS, _SAMPLED_OF_AN_APP = 50, 3


class Part(NamedTuple):
    text: str
    file: str | None  # from the project's root; None if an app puts the text together
    line: int  # in that file, or else in the prompt
    spans: tuple[tuple[int, int], ...] = ()  # of its characters in the file, wherever it stands there


class SentPrompt(NamedTuple):
    text: str  # as it is sent for one scenario
    parts: list[Part]
    sources: dict[str, str]  # the text of each file that holds a part
    is_system: bool  # or else the agent has no system prompt, and this is the first message

    def without(self, text: str, dropped: Collection[str]) -> str:
        """Returns a message's text without these parts. A line that loses all its parts goes too."""
        lines, known = [], {part.text for part in self.parts}
        for line in text.split("\n"):
            # What a template fills in makes a line long for one scenario, and short for the next.
            pieces = [line.strip()] if line.strip() in known else _SENTENCE_END.split(line.strip())
            kept = [piece for piece in pieces if piece not in dropped]
            if kept == pieces:
                lines.append(line)
            elif kept:
                lines.append(line[: len(line) - len(line.lstrip())] + " ".join(kept))
        return "\n".join(lines)

    def lines(self) -> list[list[tuple[str, Part | None]]]:
        """Returns the pieces of each line, with the part that each is. None stands for text that always stays."""
        parts = {part.text: part for part in self.parts}
        own = [[(piece, parts.get(piece)) for piece in _pieces_of(line)] for line in self.text.split("\n")]
        shown = {piece for line in own for piece, _ in line}
        return own + [[(text, part)] for text, part in parts.items() if text not in shown]  # those of other scenarios

    def files_without(self, dropped: Collection[Part]) -> dict[str, str]:
        """Returns the new text of each file that holds one of these parts."""
        files: dict[str, str] = {}
        spans = [(part.file, span) for part in dropped if part.file for span in part.spans]
        for file, (start, end) in sorted(spans, reverse=True):
            text = files.get(file, self.sources[file])
            before, after = text[:start], text[end:].lstrip(" ")
            is_whole_line = not before.rpartition("\n")[2].strip() and after[:1] in ("\n", "")
            files[file] = before.rstrip(" \t") + after[1:] if is_whole_line else before + after
        return files


def _pieces_of(line: str) -> list[str]:
    text = line.strip()
    return _SENTENCE_END.split(text) if len(text) > _LONG_LINE else [text] if text else []


async def sent_prompt(experiment: Experiment, variant: Variant, *, with_filled_lines: bool = False) -> SentPrompt:
    """Finds the prompt by the requests that the agent really makes, which works for a template and an app alike.

    With `with_filled_lines`, a prompt that has a variable in every line gives those lines as its parts.
    """
    scenarios = [scenario for each, scenario in experiment.pairs if each is variant]
    most = _SAMPLED_OF_AN_APP if variant.agent.is_users_own else _SAMPLED_SCENARIOS
    sampled = scenarios[:: max(1, len(scenarios) // most)][:most]
    requests = await first_turns(experiment, variant, sampled)
    is_system = bool(instructions_in(requests[0].messages, is_system=True))
    if not is_system and variant.agent.is_users_own:
        raise HarnessError("The agent's first request has no system prompt, so there are no lines to work on.")
    texts = [
        "\n\n".join(each.messages[at].text for at in instructions_in(each.messages, is_system=is_system))
        for each in requests
    ]
    tools = [*{name for each in sampled for name in each.file.tools}, *map(str, names_offered(requests[0].options))]
    sources, parts = _sources(experiment, variant), dict[str, Part]()
    prose = {name: _NOT_PROSE.sub(lambda found: re.sub(".", "\0", found[0]), text) for name, text in sources.items()}
    of_cases = {line.strip() for each in sampled for line in each.task.splitlines()}
    pieces = {piece: number for text in dict.fromkeys(texts) for number, piece in _removable(text, tools)}
    for piece, number in pieces.items():
        if piece in of_cases:
            continue
        if part := _located(piece, prose, sources, list(parts.values())):
            parts[piece] = part
        elif variant.agent.is_users_own and all(piece in text for text in texts):
            parts[piece] = Part(piece, None, number)
    if with_filled_lines and not parts and not variant.agent.is_users_own:
        for name, text in prose.items():
            lines = enumerate(zip(text.split("\n"), sources[name].split("\n"), strict=False), 1)
            sent = ((at, line.strip()) for at, (own, line) in lines if _is_sent(own, texts[0]))
            parts |= {line: Part(line, name, at) for at, line in sent}
    used = {part.file for part in parts.values()}
    return SentPrompt(
        texts[0], list(parts.values()), {name: sources[name] for name in sources if name in used}, is_system
    )


def _is_sent(line: str, sent: str) -> bool:
    """Returns whether some words of a line, in which tags are blanked out, are in the prompt as it is sent."""
    return any(words in sent for words in re.findall(r"\w{3,}", line))


def _removable(text: str, tools: list[str]) -> Iterator[tuple[int, str]]:
    """Yields each piece with its line, apart from lists of tools, code blocks, table heads and bare punctuation."""
    lists_a_tool = re.compile(rf"[\W\d]*(?:{'|'.join(map(re.escape, tools)) or '(?!)'})[`*\"']*\s*(?:[:(]|- |$)")
    is_code = False
    lines = text.split("\n")
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        heads_a_table = "|" in following and not following.strip("|-: ")
        is_fence = line.lstrip().startswith("```")
        is_code ^= is_fence
        if not (is_code or is_fence or heads_a_table or lists_a_tool.match(line)):
            yield from ((number, piece) for piece in _pieces_of(line) if re.search(r"\w", piece))


def _sources(experiment: Experiment, variant: Variant) -> dict[str, str]:
    template = variant.templates.get(variant.start)
    paths = [experiment.prompt.folder / name for name in (template.files if template else ())]
    found = {}
    if variant.agent.is_users_own:
        paths += [*sorted(variant.agent.entry_points), *agent_files(experiment)]
    for path in paths:
        with suppress(ConfigError):  # it is no text
            found[Path(os.path.relpath(path, experiment.root)).as_posix()] = read_text(path)
    return found


def _located(piece: str, prose: dict[str, str], sources: dict[str, str], known: list[Part]) -> Part | None:
    """Prefers a line of its own, since a short piece may also stand within another. YAML may have folded it."""
    spellings = (r"\s+".join(map(re.escape, text.split())) for text in (piece, to_json(piece)[1:-1]))
    words = f"({'|'.join(spellings)})"
    for pattern in (rf"(?m)^[ \t\0]*{words}[ \t\0]*$", rf"(?:(?<=\\n)|(?<!\w)){words}(?!\w)"):
        for name, text in prose.items():
            taken = [span for part in known if part.file == name for span in part.spans]
            spans = [
                (start, end)
                for start, end in (found.span(1) for found in re.finditer(pattern, text))
                if not any(start < other_end and other_start < end for other_start, other_end in taken)
            ]
            if spans:
                return Part(piece, name, sources[name].count("\n", 0, spans[0][0]) + 1, tuple(spans))
    return None
