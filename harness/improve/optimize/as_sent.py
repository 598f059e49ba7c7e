"""Finds the fixed words of a prompt that code puts together: in a file, or by what its requests have in common."""

import itertools
import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from pathlib import Path
from typing import NamedTuple

from harness.cassettes.matching import MASKED, steady
from harness.common.errors import HarnessError
from harness.common.json_data import as_text
from harness.common.redaction import MARK, redact
from harness.config.agent_files import agent_files, is_source, text_or_digest
from harness.config.experiment import Experiment
from harness.config.prompt import Variant
from harness.config.scenario import Scenario
from harness.improve.optimize.prose import ANY_PLACEHOLDER, Prose, placeholders
from harness.improve.rendering import first_turns
from harness.improve.rewriting import Rewrite, RewritingModel
from harness.protocols import Model

_PLACEHOLDER_OF_AN_APP = re.compile(r"(\{\{ *\w+ *\}\}|\$?\{\w*\}|\$[^\W\d]\w*)")
_LARGEST_FILE = 200_000  # bytes
_TOKEN = re.compile(rf"{MASKED}|\w+(?:[-.@:/']\w+)*|\s+|.")
_FEWEST_WORDS = 3  # in a row, since fewer may be shared by chance
_SHORTEST_VALUE = 12  # characters of a case that are taken to be filled in wherever they stand


class _Shape(NamedTuple):
    """Holds the fixed runs of a prompt, and the placeholder for each gap: before, between and after them."""

    runs: list[str]
    gaps: list[str]  # empty at an end that stays as the agent sends it
    file: Path | None = None  # of the app, which holds just this

    @property
    def text(self) -> str:
        return "".join(gap + run for gap, run in zip(self.gaps, [*self.runs, ""], strict=True))

    @property
    def size(self) -> int:
        return sum(map(len, self.runs))

    def values_in(self, sent: str) -> list[str] | None:
        """Returns what stands in each gap, or None if the prompt lacks the fixed words."""
        values, position = [], 0
        for run in self.runs:
            if (start := sent.find(run, position)) < 0:
                return None
            values.append(sent[position:start])
            position = start + len(run)
        return [*values, sent[position:]]


class SentText:
    def __init__(self, shape: _Shape, *, is_system: bool) -> None:
        self.is_system, self.file, self._shape = is_system, shape.file, shape
        self._tag = re.compile("|".join(map(re.escape, filter(None, shape.gaps))) or "(?!)")
        self.prose = Prose(shape.text, placeholders(self._tag), code=ANY_PLACEHOLDER)

    @classmethod
    async def of(cls, experiment: Experiment, scenarios: Sequence[Scenario], *, is_system: bool) -> "SentText":
        """Takes the longest message or block of each scenario's prompt, just as a rewrite will be given it."""
        variant, seen = experiment.variants[0], list[list[str]]()

        def watched(model: Model) -> Model:
            texts: list[str] = []
            seen.append(texts)

            def note(text: str) -> str:
                texts.append(text)
                return text

            return RewritingModel(model, note, is_system=is_system)

        await first_turns(experiment, variant, scenarios, watched)
        sent = [max(texts, key=len, default="") for texts in seen]
        inferred = _inferred([_without_values(*each, sent, variant) for each in zip(sent, scenarios, strict=True)])
        in_files = (shape for shape in _shapes_of_files(experiment) if all(map(shape.values_in, sent)))
        fitting = [shape for shape in in_files if 2 * shape.size > (inferred.size if inferred else 0)]
        if not (shape := max(fitting, key=lambda each: each.size, default=inferred)):
            raise HarnessError("The prompt has no words that stay the same for all scenarios, so none to rewrite.")
        return cls(shape, is_system=is_system)

    def rewrite_to(self, text: str) -> Rewrite:
        """Returns a function that puts the text in place. It leaves a prompt that lacks the fixed words alone."""
        gaps = self._shape.gaps

        def rewrite(sent: str) -> str:
            if not (values := self._shape.values_in(sent)):
                return sent
            filled = self._tag.sub(lambda found: values[gaps.index(found[0])], text)
            return ("" if gaps[0] else values[0]) + filled + ("" if gaps[-1] else values[-1])

        return rewrite


def _shapes_of_files(experiment: Experiment) -> Iterator[_Shape]:
    """Yields each text file of the agent's, as a template that the app might fill in."""
    folder = experiment.variants[0].agent.folder
    nearby = [path for depth in ("*", "*/*") for path in folder.glob(depth)] if folder else []
    for path in dict.fromkeys([*agent_files(experiment), *sorted(nearby)]):
        if not is_source(path.name) and path.is_file() and path.stat().st_size < _LARGEST_FILE:
            pieces = _PLACEHOLDER_OF_AN_APP.split(text_or_digest(path).strip())
            runs, gaps = pieces[::2], ["", *pieces[1::2], ""]
            if not runs[0]:
                runs, gaps = runs[1:], gaps[1:]
            if runs and not runs[-1]:
                runs, gaps = runs[:-1], gaps[:-1]
            if runs and all(runs):
                yield _Shape(runs, gaps, path)


def _without_values(text: str, scenario: Scenario, others: Sequence[str], variant: Variant) -> str:
    """Masks what is known to vary: the case's own texts, secrets, dates and the agent's masks."""
    for value in map(as_text, (scenario.task, *scenario.vars["vars"].values())):
        if len(value) >= _SHORTEST_VALUE and not all(value in each for each in others):
            text = text.replace(value, MASKED)
    return steady(redact(text).replace(MARK, MASKED), variant.agent.masks)


def _inferred(samples: Sequence[str]) -> _Shape | None:
    if not (runs := _fixed_runs(samples)):
        return None
    opens_with_value = not all(each.lstrip().startswith(runs[0].lstrip()) for each in samples)
    ends_with_value = not all(each.rstrip().endswith(runs[-1].rstrip()) for each in samples)
    runs[0] = runs[0] if opens_with_value else runs[0].lstrip()
    runs[-1] = runs[-1] if ends_with_value else runs[-1].rstrip()
    names = (f"{{{{ value_{number} }}}}" for number in itertools.count(1))
    is_shown = [opens_with_value, *[True] * (len(runs) - 1), ends_with_value]
    return _Shape(runs, [next(names) if each else "" for each in is_shown])


def _fixed_runs(samples: Sequence[str]) -> list[str]:
    """Returns the stretches of the first sample that every other has too, in order."""
    tokens = _TOKEN.findall(samples[0])
    shared = {at for at, token in enumerate(tokens) if token != MASKED}
    starts = set[int]()
    for sample in set(samples) - {samples[0]}:
        blocks = SequenceMatcher(None, tokens, _TOKEN.findall(sample), autojunk=False).get_matching_blocks()
        shared &= {at for start, _, size in blocks for at in range(start, start + size)}
        starts |= {start for start, _, _ in blocks}
    runs = [""]
    for at, token in enumerate(tokens):
        if at in starts or at not in shared:
            runs.append("")
        if at in shared:
            runs[-1] += token
    if len(samples[0]) == max(map(len, runs)):
        return [samples[0]] if samples[0].strip() else []
    return [run for run in runs if len(re.findall(r"\w+", run)) >= _FEWEST_WORDS]
