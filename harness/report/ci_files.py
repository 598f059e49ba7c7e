"""Writes a gate's result for CI, as a pull request comment and as JUnit XML. No text can become markup."""

import re
from xml.etree import ElementTree

from harness.report.gate import GateSummary
from harness.report.gate_findings import Finding
from harness.report.printable import printable
from harness.report.table import Table

_MARKS = re.compile(r"[\\`*_\[\]|~#$!]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub would make a mention or a link of such a word, however it is escaped, unless it is code.
_LIVE_WORD = re.compile(r"([^\s(]*(?:@|://|www\.)\S*?)(?=[.,:;)]*(?:\s|$))")
_MOST_CHARACTERS = 12_000  # a block; GitHub refuses a comment of more than 65,536
_MOST_ROWS = 60
_ICONS = {"regressed": "❌", "no_regression": "✅", "inconclusive": "❔", "error": "⚠️"}


def _text(text: str) -> str:
    pieces = _LIVE_WORD.split(printable(" ".join(text.split())))
    return "".join(
        _code(piece) if at % 2 else _MARKS.sub(r"\\\g<0>", piece).translate(_ENTITIES)
        for at, piece in enumerate(pieces)
    )


def _code(word: str) -> str:
    """Returns a code span that nothing in the word can end. A bar would end its table cell, unless it is escaped."""
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    inner = re.sub(r"\\*\|", r"\\|", word)
    return f"{fence} {inner} {fence}" if "`" in word else f"`{inner}`"


def _advice(text: str, command: str) -> str:
    """A command is a block of its own, so that it can be copied as it is."""
    return f"{_text(text)}\n\n{_block(command, 'sh')}" if command else _text(text)


def _block(text: str, language: str = "text") -> str:
    if len(text) > _MOST_CHARACTERS:
        text = f"{text[:_MOST_CHARACTERS]}\n... (the rest is in report.html)"
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _table(table: Table) -> list[str]:
    if not table.rows:
        return []
    header, *rows = (f"| {' | '.join(map(_text, row))} |" for row in (table.header, *table.rows[:_MOST_ROWS]))
    note = table.note
    if len(table.rows) > _MOST_ROWS:
        note += f" {len(table.rows) - _MOST_ROWS} more rows are in report.html."
    return [f"### {table.title}", "\n".join([header, f"|{' --- |' * len(table.header)}", *rows]), _text(note)]


def markdown(gate: GateSummary) -> str:
    verdict = "Could not run" if gate.verdict == "error" else gate.verdict.replace("_", " ").capitalize()
    parts = [f"## {_ICONS[gate.verdict]} {verdict}: {_text(gate.experiment)}", _text(gate.claim)]
    parts.append(_advice(gate.next_step.removesuffix(gate.next_command), gate.next_command))
    if gate.what_changed:
        parts += [
            f"### What changed{_text(gate.base) and f' since {_text(gate.base)}'}",
            "\n".join(f"- {_text(change)}" for change in gate.what_changed[:_MOST_ROWS]),
        ]
    parts += [_block("\n".join(gate.diff), "diff")] if gate.diff else []
    parts += [_block(gate.error)] if gate.error else []
    parts += [
        *_table(gate.rules_table),
        *_table(gate.changes_table),
        *_table(gate.slices_table),
        *_table(gate.replaced_table),
        "\n".join(f"- {_text(note.text)}" for note in gate.notices if not note.command),
        *(_advice(note.text, note.command) for note in gate.notices if note.command),
    ]
    if episode := next((finding.episode for finding in gate.findings if finding.episode), None):
        parts += ["### An episode that shows it", _block(episode)]
    return "\n\n".join(filter(None, [*parts, _text(gate.source and f"{gate.source} {gate.paid}")])) + "\n"


def junit(gate: GateSummary) -> str:
    findings = (
        [Finding("all", "the gate can run", "error", gate.headline)] if gate.verdict == "error" else gate.findings
    )
    # An inconclusive rule is a failure unless the settings let it pass, so that the file agrees with the exit status.
    tags = {"regressed": "failure", "error": "error", "inconclusive": "failure" if gate.exit_status else "skipped"}
    tags["not_judged"] = "skipped"
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name=printable(gate.experiment), tests=str(len(findings)))
    for finding in findings:
        names = {"classname": f"{gate.experiment}.{finding.variant}", "name": finding.rule}
        case = ElementTree.SubElement(suite, "testcase", {key: printable(text) for key, text in names.items()})
        if finding.verdict in tags:
            result = ElementTree.SubElement(
                case, tags[finding.verdict], message=printable(finding.text), type=finding.verdict
            )
        else:
            result = ElementTree.SubElement(case, "system-out")
        result.text = printable(f"{finding.text}\n\n{finding.episode}".strip())
    if gate.what_changed:
        ElementTree.SubElement(suite, "system-out").text = printable("\n".join(gate.what_changed))
    for tag, total in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(total, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, encoding="unicode")}\n'
