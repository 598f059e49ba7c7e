"""Prints to the terminal. No text is ever read as markup, and none can hold a control sequence."""

import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from harness.check.scripts import CheckResult
from harness.common.json_data import to_json
from harness.common.phrases import counted, listed
from harness.common.platforms import command_line
from harness.config.experiment import Experiment
from harness.report import comparison_tables, dataset_tables, sentences, tables
from harness.report.gate import TONES, GateSummary
from harness.report.printable import printable
from harness.report.table import Table
from harness.runs.analysis import Analysis
from harness.runs.execute import RunResult
from harness.scorers.causes import sentence_for
from harness.stats.comparison import Comparison
from harness.types import Notice

STYLES = {"good": "green", "bad": "red", "plain": ""}
_WIDTH_OF_A_LOG = 200
_WIDTH_OF_PROSE = 100  # where no terminal says
_MOST_CAUSES = 3


class Terminal:
    def __init__(self, *, stderr: bool = False) -> None:
        stream = sys.stderr if stderr else sys.stdout
        width = None if stream.isatty() else shutil.get_terminal_size((_WIDTH_OF_A_LOG, 24)).columns
        self.console = Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)
        self._prose_width = shutil.get_terminal_size((_WIDTH_OF_PROSE, 24)).columns

    def line(self, text: str = "", style: str = "") -> None:
        """Prints a line unwrapped, so that a path or a command can be copied whole."""
        self.console.print(Text(printable(text), style), soft_wrap=True)

    def paragraph(self, text: str, style: str = "") -> None:
        if text:
            self.console.print(Text(printable(text), style), soft_wrap=not self.console.is_terminal)

    def wrapped(self, text: str, style: str = "", indent: int = 0) -> None:
        """Prints text wrapped to the terminal's width, in a log too."""
        width = max(self._prose_width, 30)
        for line in textwrap.wrap(printable(text), width, subsequent_indent=" " * indent, break_on_hyphens=False):
            self.line(line, style)

    def _wrapped_note(self, note: Notice) -> None:
        """Prints a note. Its command stays whole, on a line of its own if need be."""
        if note.command and len(f"Note: {note}") > self._prose_width:
            self.wrapped(f"Note: {note.text}", "yellow")
            self.line(f"  {note.command}", "yellow")
        else:
            self.wrapped(f"Note: {note}", "yellow")

    def steps(self, steps: Iterable[Notice]) -> None:
        for step in steps:
            self.wrapped(step.text)
            if step.command:
                self.line(f"  {step.command}")

    def diff(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.line(line, {"+": "green", "-": "red"}.get(line[0], "dim"))

    def table(self, table: Table) -> None:
        if not table.rows:
            return
        self.line()
        self.line(table.title, "bold")
        grid = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="dim"
        )
        for index, name in enumerate(table.header):
            cells = [row[index] for row in table.rows]
            longest_word = max(len(word) for text in (name, *cells) for word in text.split() or [""])
            grid.add_column(
                Text(printable(name)),
                justify="right" if table.is_numeric(index) else "left",
                overflow="fold",
                min_width=min(longest_word, 24),
            )
        for index, row in enumerate(table.rows):
            grid.add_row(
                *(Text(printable(cell)) for cell in row), style=STYLES[table.tones[index]] if table.tones else ""
            )
        self.console.print(grid, crop=False)
        self.paragraph(table.note, "dim")

    def answer(self, answer: sentences.Answer) -> None:
        self.line()
        self.paragraph(answer.claim, f"bold {STYLES[answer.tone]}")
        for sentence in answer[2:]:
            self.paragraph(sentence)

    def notes(self, notes: Iterable[Notice]) -> None:
        for note in notes:
            self.paragraph(f"Note: {note}", "yellow")

    def run(self, analysis: Analysis, *, details: bool) -> None:
        if details:
            self._run_in_full(analysis)
            return
        answer, notes = sentences.headline(analysis), sentences.cautions(analysis)
        self.wrapped(answer.claim, f"bold {STYLES[answer.tone]}")
        self.wrapped(f"{answer.suite} {answer.beyond if answer.tone != 'plain' or not notes else ''}".strip())
        glance = tables.at_a_glance(analysis, most=4 if notes else 8)
        if (
            self._narrow(glance) == glance.narrower[1] < glance.narrower[0]
        ):  # cost and latency did not fit beside the rest
            wanted = [0, *range(glance.narrower[1], glance.narrower[0])]
            header, *rows = ([row[at] for at in wanted] for row in (glance.header, *glance.rows))
            self._narrow(Table("", header, rows, glance.tones))
        self.wrapped(sentences.best_and_cheapest(analysis), "bold")
        for table in (
            dataset_tables.accuracy(analysis),
            dataset_tables.classes(analysis, most=6),
            dataset_tables.slices(analysis, most=6),
        ):
            self.table(table)
        if causes := Counter(cause for row in analysis.rows for cause in row.causes):
            failures = sum(bool(row.cause) for row in analysis.rows)
            several = ", some with more than one" if causes.total() > failures else ""
            self.line(f"\nThe top causes of {counted(failures, 'failure')}{several}", "bold")
        for name, count in causes.most_common(_MOST_CAUSES):
            self.wrapped(f"{count:>5,}  {sentence_for(name)}", indent=7)
        self.line()
        for note in notes:
            self._wrapped_note(note)
        facts = sentences.size_of_run(analysis), sentences.lack_of_latency(analysis), "--details prints more."
        self.wrapped(" ".join(filter(None, facts)), "dim")

    def since_last(self, run: RunResult) -> None:
        if run.repeats_last:
            self.line("Since the last run, nothing changed.", "dim")
        elif run.since_last:
            self.paragraph(sentences.since_last(run.since_last, sentences.unit_of(run.results.analysis)))

    def next_after_run(self, analysis: Analysis, run: str) -> None:
        self.line(f"Next:  harness {'why' if any(row.cause for row in analysis.rows) else 'show'} {command_line(run)}")

    def _narrow(self, table: Table) -> int:
        """Prints a table with no title, and no line wider than the terminal. Returns how many columns fitted."""
        rows = [[printable(cell).replace("\n", " ") for cell in row] for row in (table.header, *table.rows)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for columns in table.narrower:
            if min(widths[0], 24) + sum(widths[1:]) + 2 * len(widths) > self._prose_width:
                del widths[columns:]
        widths[0] = max(8, min(widths[0], self._prose_width - sum(widths[1:]) - 2 * len(widths)))
        self.line()
        for (name, *cells), style in zip(rows, ("dim", *(STYLES[tone] for tone in table.tones)), strict=True):
            name = name if len(name) <= widths[0] else f"…{name[1 - widths[0] :]}"
            self.line("  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), style)
        self.wrapped(table.note, "dim")
        return len(widths)

    def _run_in_full(self, analysis: Analysis) -> None:
        metadata = analysis.about
        self.paragraph(metadata.question or metadata.experiment, "bold")
        self.paragraph(sentences.size_of_run(analysis))
        for build in (
            tables.overview,
            tables.costs,
            tables.reading,
            tables.measures,
            tables.crosstab,
            dataset_tables.accuracy,
            dataset_tables.classes,
            dataset_tables.slices,
            tables.warm_ups,
            tables.auxiliary,
            tables.agreement,
            tables.corrected_differences,
        ):
            self.table(build(analysis))
        for matrix in dataset_tables.confusion_matrices(analysis):
            self.table(matrix)
        if not metadata.evidence and analysis.comparisons:
            self.table(comparison_tables.against_baseline(analysis.comparisons))
            self.table(comparison_tables.effects(analysis, analysis.metrics[0]))
            self.table(comparison_tables.other_findings(analysis.comparisons))
        self.answer(sentences.headline(analysis))
        self.paragraph(sentences.best_and_cheapest(analysis))
        self.notes([*sentences.conventions(analysis), *sentences.cautions(analysis)])

    def comparison(self, comparison: Comparison, tolerance: float) -> None:
        self.table(comparison_tables.every_metric(comparison, brief=True))
        self.table(comparison_tables.changed_most(comparison))
        self.table(comparison_tables.grown_causes([(comparison.a, comparison.b)]))
        self.answer(sentences.answer_for(comparison))
        self.paragraph(sentences.as_a_gate(comparison, tolerance))
        self.notes(sentences.broken_notes(comparison))

    def gate(self, gate: GateSummary) -> None:
        self.diff(gate.diff)
        if gate.what_changed:
            self.line(f"\nWhat changed{f' since {gate.base}' if gate.base else ''}", "bold")
        for change in gate.what_changed:
            self.paragraph(f"- {change}")
        if not gate.unchanged:
            self.table(gate.rules_table)
        self.table(gate.changes_table)
        self.table(gate.slices_table)
        self.table(gate.replaced_table)
        self.line()
        self.notes(gate.notices)
        if gate.verdict != "error":
            self.paragraph(f"{gate.source} {gate.live_calls:,} calls live and {gate.replayed_calls:,} replayed.")
        if gate.paid.calls:
            self.paragraph(str(gate.paid))
        self.line(gate.headline, f"bold {STYLES[TONES[gate.verdict]]}")
        if gate.next_step:
            self.line(gate.next_step)

    def talk(self, title: str, entries: list[dict[str, Any]], rubric: str) -> None:
        self.line(f"\n{title}", "bold")
        for entry in entries:
            if "agent_calls_tool" in entry:
                who, text = "tool", f"{entry['agent_calls_tool']} {to_json(entry['arguments'])} -> {entry['result']}"
            else:
                [(who, text)] = entry.items()
            self.line(f"  {who:<7}" + text.replace("\n", "\n         "), "dim" if who == "tool" else "")
        self.line(f"The criterion: {rubric}", "bold")

    def check_result(self, experiment: Experiment, result: CheckResult) -> None:
        sizes = f"{counted(len(experiment.variants), 'variant')} on {counted(len(experiment.scenarios), 'scenario')}"
        to_solve = len(experiment.pairs) - result.proven["no goal"]
        solved = (
            f"{result.proven['ideal']:,} of {to_solve:,} solved by a scripted agent"
            if to_solve
            else "with no goal to solve"
        )
        self.line(f"{experiment.name}: {sizes}, {solved}.", "bold red" if result.problems else "bold")
        labelled = [
            f"{name} in {result.proven[name]:,}"
            for name in ("early", "late", "never", "unreadable")
            if result.proven[name]
        ]
        self.line(f"  Scripted failures were labelled correctly: {', '.join(labelled) or 'none could occur'}.")
        if result.untested_harms:
            self.line(
                f"  No scripted agent caused these harms, so they are untested: {', '.join(result.untested_harms)}."
            )
        if judged := list(dict.fromkeys(result.left_to_a_judge)):
            self.line(f"  Only a judge could stop an agent that merely claims success, in: {listed(judged)}.")
        tools = {name: tool for each in experiment.scenarios for name, tool in each.file.tools.items()}
        if defaults := [name for name, tool in tools.items() if tool.has_only_a_default]:
            self.line(f"  These tools have only a default answer: {listed(defaults)}.")
        for reason, count in result.skipped.items():
            self.line(f"  Skipped {count:,}: {reason}", "yellow")
        for warning in result.warnings:
            self.line(f"  Warning: {warning}", "yellow")
