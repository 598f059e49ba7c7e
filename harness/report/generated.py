"""Says what `generate` wrote, and shows the scenarios that may be wrong."""

from collections import Counter
from collections.abc import Sequence

from harness.common.files import shown
from harness.common.phrases import counted, listed
from harness.common.yaml_files import as_yaml
from harness.improve.generation import REPAIRS, Generated
from harness.report.episode_text import episode_lines
from harness.report.terminal import Terminal
from harness.types import Trace

_MOST_SHOWN = 5


def print_generated(terminal: Terminal, found: Generated) -> None:
    size, repaired = len(found.kept) + len(found.dropped), f", {found.repaired:,} of them after a repair"
    terminal.line(f"Kept {len(found.kept):,} of {size:,}{repaired if found.repaired else ''}.", "bold")
    for reason, count in Counter(each.reason for each in found.dropped).most_common():
        terminal.line(f"{count:>5}  not kept: {reason}")
        for each in [each for each in found.dropped if each.reason == reason and each.detail][:_MOST_SHOWN]:
            terminal.wrapped(f"       {each.name or 'unnamed'}: {each.detail[:300]}", "dim", indent=9)
    if found.without_rules:
        problem = (
            f"The writer gave no rules that work, even after {REPAIRS} repairs, so the tools keep their default answers"
        )
        terminal.wrapped(f"{problem}: {found.without_rules.detail[:300]}", "yellow")
    if found.files:
        where = shown(found.files[0].parent)
        review = " A model wrote the tests, so review them." if found.kept else ""
        terminal.wrapped(f"Wrote {counted(len(found.files), 'file')} in {where}.{review}")
    if found.kept and found.missing_glob:
        terminal.wrapped(f'To run them, add "{found.missing_glob}" to this experiment\'s "scenarios".', "yellow")


def print_always_failed(terminal: Terminal, found: Generated, traces: Sequence[Trace]) -> None:
    if not traces:
        terminal.line("The current agent passed each of them at least once.")
        return
    terminal.wrapped(
        f"The current agent always failed {len(traces):,} of them. It may be the test that is wrong.", "bold"
    )
    tests = {each.scenario.id: each for each in found.kept if each.scenario}
    for trace in traces[:_MOST_SHOWN]:
        test = tests[trace.episode.scenario]
        terminal.line(f"\n{trace.episode.scenario} tests: {test.part.text if test.part else ''}", "bold")
        for line in as_yaml({key: value for key, value in test.data.items() if key != "extends"}).splitlines():
            terminal.line(f"  {line}", "dim")
        terminal.line()
        for text, style in episode_lines(trace):
            terminal.line(text, style)
    if rest := [trace.episode.scenario for trace in traces[_MOST_SHOWN:]]:
        terminal.wrapped(f"The others are {listed(rest)}. A run's report has their transcripts.")
