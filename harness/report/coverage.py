"""Says what `ablate` found, in the terminal, as JSON and on a page."""

from pathlib import PurePosixPath
from typing import NamedTuple

from harness.common.phrases import and_more, counted, listed
from harness.config.templates.assertions import tokens
from harness.improve.ablation import Ablation
from harness.report.terminal import Terminal
from harness.types import Record

FORMAT = 1
AS_SENT = "system_prompt.txt"


class PartResult(Record, frozen=True, omit_defaults=False):
    file: str | None
    line: int
    text: str
    needed: bool
    scenario: str | None


class CoverageSummary(Record, frozen=True, omit_defaults=False):
    format: int
    parts: list[PartResult]
    episodes: int
    live_calls: int
    variant: str
    scenarios: list[str]
    unreliable: list[str]
    undecided: list[str]
    prompt_tokens: int
    untested_tokens: int
    trials_are_copies: bool


class ShorterFile(NamedTuple):
    name: str
    text: str
    replaces: str | None  # the user's file, from the project's root


def summary_of(found: Ablation) -> CoverageSummary:
    return CoverageSummary(
        format=FORMAT,
        parts=[
            PartResult(part.file, part.line, part.text, part in found.needed, found.needed.get(part))
            for part in found.prompt.parts
        ],
        episodes=found.episodes,
        live_calls=found.live_calls,
        variant=found.variant,
        scenarios=found.used,
        unreliable=found.unreliable,
        undecided=found.undecided,
        prompt_tokens=tokens(found.prompt.text),
        untested_tokens=tokens(found.prompt.text) - tokens(_shorter_text(found)),
        trials_are_copies=found.repeats_itself,
    )


def _shorter_text(found: Ablation) -> str:
    return found.prompt.without(found.prompt.text, {part.text for part in found.untested})


def shorter_files(found: Ablation, *, is_app: bool) -> list[ShorterFile]:
    """An app's source is not cut, since a part may stand in its code. Its prompt is given as it would be sent."""
    if not found.untested:
        return []
    if is_app:
        return [ShorterFile(AS_SENT, _shorter_text(found) + "\n", None)]
    files, taken = [], set[str]()
    for path, text in found.prompt.files_without(found.untested).items():
        name = PurePosixPath(path).name
        files.append(ShorterFile(f"{len(taken)}_{name}" if name in taken else name, text, path))
        taken.add(files[-1].name)
    return files


def claim_of(summary: CoverageSummary) -> str:
    needed, size = sum(part.needed for part in summary.parts), len(summary.parts)
    claim = f"{needed:,} of the prompt's {counted(size, 'part')} {'is' if needed == 1 else 'are'} needed by a scenario."
    cost = f"about {summary.untested_tokens:,} of its {summary.prompt_tokens:,} tokens, in every request"
    return claim if needed == size else f"{claim} The rest are untested, and cost {cost}."


def cautions_of(summary: CoverageSummary) -> list[str]:
    cautions = []
    if not all(part.needed for part in summary.parts):
        cautions.append("Untested means that no scenario noticed when the part was gone. It may matter all the same.")
    if summary.trials_are_copies:
        cautions.append("At temperature 0 trials are copies, so a need may be a quirk of one answer.")
    if summary.unreliable:
        names = and_more(summary.unreliable[0], len(summary.unreliable) - 1)
        cautions.append(f"Not used, since the whole prompt fails them too often: {names}.")
    if summary.undecided:
        cautions.append(
            f"These fail with the needed parts alone, but no further part could be confirmed: "
            f"{listed(summary.undecided)}. So the shorter prompt is probably worse."
        )
    return cautions


def cost_of(summary: CoverageSummary) -> str:
    episodes = f"{counted(summary.episodes, 'episode')} ({counted(summary.live_calls, 'call')} live)"
    return f"{episodes} of {summary.variant}, on {counted(len(summary.scenarios), 'scenario')}."


def print_coverage(terminal: Terminal, summary: CoverageSummary) -> None:
    terminal.wrapped(claim_of(summary), "bold")
    terminal.line("")
    for part in summary.parts:
        place = f"{PurePosixPath(part.file).name if part.file else 'line'}:{part.line}"
        text = f"{'needed' if part.needed else 'untested':<10}{place}  {part.text}"
        terminal.wrapped(text, "" if part.needed else "dim", indent=10)
        if part.scenario:
            terminal.line(f"{'':<10}by {part.scenario}", "bold")
    terminal.line("")
    for caution in cautions_of(summary):
        terminal.wrapped(caution, "yellow")
    terminal.wrapped(cost_of(summary), "dim")
