"""Puts a gate's result in words. It is stored as gate.json, and every other form is made from that."""

from collections.abc import Callable, Iterator
from itertools import chain, product, repeat
from typing import Any

from msgspec import Struct, field

from harness.common.errors import HarnessError
from harness.common.phrases import counted, listed
from harness.config.settings import GateSettings
from harness.gate.result import Gate, GateVerdict
from harness.gate.rules import Sides
from harness.models.budget import Spend
from harness.report import figures, sentences
from harness.report.gate_advice import next_step
from harness.report.gate_findings import Finding, finding_for
from harness.report.sentences import STOP_WORDS, Tone
from harness.report.table import Table, Verdict, Words
from harness.runs.analysis import FORMAT
from harness.runs.judging import judge_notes
from harness.runs.metadata import stored_notices
from harness.runs.outcomes import notes_on
from harness.runs.since_last import Earlier, earlier_successes
from harness.scorers.metrics import BUILT_IN, HARM, SUCCESS
from harness.scorers.row import Metric
from harness.stats.arms import Arm
from harness.stats.comparison import Comparison, compare_arms
from harness.stats.slices import members_of, name_of
from harness.types import Notice

TONES: dict[str, Tone] = {  # the gravest first
    "error": "bad",
    "regressed": "bad",
    "inconclusive": "plain",
    "not_judged": "plain",
    "no_regression": "good",
}
_MOST_SLICES = 12
_STANDING = "A standing gap, which the base has too: "
_COULD_NOT_RUN = "Could not run, so nothing is known about the change."


class Paid(Struct, frozen=True):
    episodes: int = 0
    calls: int = 0
    tokens: int = 0
    dollars: float | None = None
    estimated_calls: int = 0  # those for which the server gave no token counts

    def __str__(self) -> str:
        if not self.calls:
            return "Nothing was paid for."
        money = f", about ${figures.number(self.dollars)}" if self.dollars else ""
        size = f"{counted(self.episodes, 'episode')}, {counted(self.calls, 'call')} and {self.tokens:,} tokens"
        guessed = (
            f" The tokens of {counted(self.estimated_calls, 'call')} are an estimate." if self.estimated_calls else ""
        )
        return f"Paid for: {size}{money}.{guessed}"


class GateSummary(Struct, frozen=True):
    format: int
    experiment: str
    against: str
    verdict: GateVerdict
    exit_status: int
    unchanged: bool
    headline: str
    source: str
    live_calls: int
    replayed_calls: int
    findings: list[Finding]
    checks: list[dict[str, Any]]
    changes: list[list[str]]
    diff: list[str]
    notes: list[str]
    agent_changes: list[str] = []
    test_changes: list[str] = field(default=[], name="yardstick_changes")
    paid: Paid = Paid()
    next_step: str = ""
    note_codes: list[str] = []  # one for each of `notes`
    error: str = ""  # why the gate could not run
    next_command: str = ""  # the end of `next_step`, if that is a command
    note_commands: list[str] = []  # the same for each of `notes`
    base: str = ""  # the branch that the diff and the changes are against
    replaced: list[list[str]] = []  # rows of the old baseline's success against the new one's
    slices: list[list[str]] = []  # rows of each slice's main metric on both sides
    earlier: list[Earlier] = []  # what a stored baseline had, where that differs
    sliced_metric: str = SUCCESS.label

    @property
    def claim(self) -> str:
        """Returns the headline without the text of the error."""
        return _COULD_NOT_RUN if self.error else self.headline

    @property
    def notices(self) -> list[Notice]:
        commands = chain(self.note_commands, repeat(""))
        return [
            Notice(each.code, each.text.removesuffix(f"  {command}") if command else each.text, command)
            for each, command in zip(stored_notices(self.notes, self.note_codes), commands, strict=False)
        ]

    @property
    def what_changed(self) -> list[str]:
        agent = [f"Agent: {listed(self.agent_changes)}."] if self.agent_changes else []
        return [*agent, *(f"Tests: {change}" for change in self.test_changes)]

    @property
    def rules_table(self) -> Table:
        shown = [each for each in self.findings if not each.is_left_out]  # those are among the notes
        rows = [
            [each.variant, Words(each.rule), Verdict(each.verdict.replace("_", " ")), Words(each.text)]
            for each in shown
        ]
        return Table("Rules", ["variant", "rule", "verdict", "measured"], rows, [TONES[each.verdict] for each in shown])

    @property
    def replaced_table(self) -> Table:
        rows = [[variant, Words(scenario), *rates] for variant, scenario, *rates in self.replaced]
        return Table("Success in the old baseline, and in the new", ["variant", "scenario", "old", "new"], rows)

    @property
    def slices_table(self) -> Table:
        rows = [[variant, Words(name), *cells] for variant, name, *cells in self.slices[:_MOST_SLICES]]
        note = "A slice fails the gate only if its success falls by 50 points."
        note += f" gate.json has {len(self.slices) - len(rows):,} more." if len(rows) < len(self.slices) else ""
        return Table(
            f"{self.sliced_metric.capitalize()} in each slice",
            ["variant", "slice", self.against, "now", "change"],
            rows,
            note=note,
        )

    @property
    def changes_table(self) -> Table:
        header = ["variant", "episodes that were", self.against, "now"]
        rows = [[variant, Words(outcome), *counts] for variant, outcome, *counts in self.changes]
        return Table("Changes in how episodes stopped", header, rows, note="These are counts, not tests.")


def summary_of_gate(gate: Gate, settings: GateSettings, spent: Spend, command: Callable[..., str]) -> GateSummary:
    """`command` takes the name of a command and further flags, and gives it with this gate's own options."""
    after, compared = gate.after.results, [sides for sides in gate.sides if sides.before]
    verdict = gate.verdict
    unchanged = bool(compared) and all(sides.unchanged for sides in compared)
    same = {sides.name for sides in compared if sides.unchanged}
    findings = [
        finding_for(result, gate) for result in sorted(gate.rule_results, key=lambda result: result.variant in same)
    ]
    flagged = {finding.variant for finding in findings if finding.verdict in ("regressed", "inconclusive")}
    findings += [
        Finding(sides.name, "all", "no_regression", "Every request and verdict is the same.")
        for sides in compared
        if sides.unchanged and sides.name not in flagged
    ]
    for gap in (finding_for(result, gate) for result in gate.gaps):
        findings.append(Finding(gap.variant, gap.rule, "not_judged", f"{_STANDING}{gap.text}"))
    findings += [Finding(name, "all", "not_judged", why) for name, why in gate.left_out]
    findings += [Finding("the tests", "all", "not_judged", change) for change in gate.changes.tests]
    findings += [Finding("a change of the agent", "all", "not_judged", each.text) for each in gate.changes.untested]
    if gate.is_blocked and not gate.error:
        findings.insert(0, Finding("all", "all that changed is judged", "inconclusive", _why_blocked(gate)))
    notes = list(dict.fromkeys([*_notes(gate, settings), *after.about.notices]))
    metric = next(iter(after.analysis.metrics if after.about.slices else ()), SUCCESS)
    step = next_step(gate, settings, command)
    return GateSummary(
        format=FORMAT,
        experiment=after.about.experiment,
        against=gate.against,
        verdict=verdict,
        exit_status=gate.exit_status,
        unchanged=unchanged,
        headline=_headline(gate, verdict, findings, unchanged),
        source=sentences.provenance(after.about),
        live_calls=sum(side.live_calls for side in gate.sides_run),
        replayed_calls=sum(side.replayed_calls for side in gate.sides_run),
        findings=sorted(findings, key=lambda finding: list(TONES).index(finding.verdict)),
        checks=[result.as_json() for result in gate.rule_results],
        changes=[row for sides in compared for row in _changes(sides)],
        diff=gate.changes.diff,
        agent_changes=list(map(str, gate.changes.agent)),
        test_changes=gate.changes.tests,
        paid=Paid(
            sum(side.live_episodes for side in gate.sides_run),
            round(spent.calls),
            round(spent.tokens),
            spent.dollars or None,
            round(spent.estimated_calls),
        ),
        next_step=str(step or ""),
        next_command=step.command if step else "",
        notes=list(map(str, notes)),
        note_codes=[note.code for note in notes],
        note_commands=[note.command for note in notes],
        error=str(gate.error or ""),
        base=gate.base,
        slices=_slices(compared, after.about.slices, metric),
        sliced_metric=metric.label,
        earlier=[
            each
            for sides in compared
            if sides.before and gate.kind == "stored"
            for each in earlier_successes(sides.before, sides.after)
        ],
        replaced=[
            [each.variant, each.scenario or "all", f"{each.old:.0%}", f"{each.new:.0%}"] for each in gate.replaced
        ],
    )


def summary_of_error(experiment: str, against: str, error: HarnessError) -> GateSummary:
    """Describes a gate that could not even begin."""
    return GateSummary(
        format=FORMAT,
        experiment=experiment,
        against=against,
        verdict="error",
        exit_status=error.exit_status,
        unchanged=False,
        headline=f"{_COULD_NOT_RUN}\n{error}",
        source="",
        live_calls=0,
        replayed_calls=0,
        findings=[],
        checks=[],
        changes=[],
        diff=[],
        notes=[],
        error=str(error),
    )


def _notes(gate: Gate, settings: GateSettings) -> Iterator[Notice]:
    rows, metadata = gate.after.results.rows, gate.after.results.about
    yield from (Notice("left_out", why) for _, why in gate.left_out)
    yield from gate.changes.untested
    yield from gate.notes
    for sides in (sides for sides in gate.sides if sides.before and not sides.unchanged):
        assert sides.before
        for comparison in compare_arms([(sides.before, sides.after)], [SUCCESS]):
            if flipped := _flipped(comparison):
                yield Notice(
                    "scenarios_broken",
                    f"In {sides.name}, these cases always passed, and failed every trial here: {listed(flipped)}.",
                )
            yield from () if metadata.sequential else notes_on(comparison)  # its trials are unequal by design
    yield from judge_notes(metadata, [])
    bounded = any(name == "harms" or name.startswith(HARM) for name in settings.bounds)
    if not (bounded or gate.error) and (harmful := sum(bool(row.harms) for row in rows)):
        text = f"{harmful:,} of the {len(rows):,} episodes violated a harm rule. A bound under gate can forbid that."
        yield Notice("harms_unbounded", text)
    regressed = any(result.difference and result.decision == "regressed" for result in gate.rule_results)
    if regressed and gate.before and not (gate.before.about.live_calls or metadata.sequential):
        yield Notice(
            "stored_baseline",
            "The baseline is a stored sample, so if it scored high by chance, every gate against it is biased. "
            "With a git ref, --record --fresh samples both sides anew.",
        )
    if gate.verdict == "inconclusive" and settings.inconclusive != "exit_4" and not gate.is_blocked:
        yield Notice("inconclusive_setting", f"harness.yaml makes an inconclusive gate {settings.inconclusive}.")


def _flipped(comparison: Comparison) -> list[str]:
    """Returns single cases. A whole scenario was rechecked, and so has recovered or has a finding of its own."""
    return [name for name in comparison.main.broken() if "@" in name]


def _why_blocked(gate: Gate) -> str:
    if gate.incomparable:
        return gate.incomparable[0].text
    if gate.changes.agent and gate.changes.tests:
        return (
            f"The agent changed, and so did its tests. {gate.changes.tests[0]} "
            "Make two pull requests, or add --accept-test-changes if that is intended."
        )
    return f"{gate.changes.untested[0].text} To pass it all the same, add --accept-test-changes."


def _headline(gate: Gate, verdict: GateVerdict, findings: list[Finding], unchanged: bool) -> str:
    if gate.error:
        return f"{_COULD_NOT_RUN}\n{gate.error}"
    if verdict == "no_regression":
        same = "Every request and verdict is the same." if unchanged else "Every rule holds."
        passed = f"No regression against {gate.against}. {same}"
        if gate.gaps or not any(sides.before for sides in gate.sides):
            passed = f"No regression. The agent is as it is in {gate.base or gate.against}."
        if totals := [each for each in gate.replaced if not each.scenario]:
            worst = min(totals, key=lambda each: each.new - each.old)
            moved = f"success in {worst.variant} went from {worst.old:.0%} to {worst.new:.0%}"
            passed = f"This change replaces the baseline: {moved}. Against the new one there is no regression."
        if gate.gaps:
            return f"{passed} {_STANDING}{finding_for(gate.gaps[0], gate).text}"
        unjudged = [each for each in findings if each.verdict == "not_judged"]
        names = dict.fromkeys(each.variant if each.is_left_out else "a critical scenario" for each in unjudged)
        return f"{passed} Not judged: {listed(names)}." if names else passed
    first, *others = (finding for finding in findings if finding.verdict == verdict)
    if verdict == "inconclusive" and gate.is_blocked:
        return f"Cannot pass against {gate.against}. {first.text}"
    text = f"{verdict.capitalize()} against {gate.against}. In {first.variant}: {first.text}"
    rest = {finding.variant for finding in others} - {first.variant}
    return f"{text} Also {verdict}: {listed(rest)}." if rest else text


def _changes(sides: Sides) -> list[list[str]]:
    def count(arm: Arm, metric: Metric) -> tuple[int, int]:
        values = metric.values(arm.scored)
        return round(sum(values)), len(values)

    assert sides.before
    arms = sides.before, sides.after
    words = {
        "success": "successful",
        **{name: word for name, word in STOP_WORDS.items() if name in BUILT_IN},
        "harms": "harmful",
    }
    counts = {word: [count(arm, BUILT_IN[name]) for arm in arms] for name, word in words.items()}
    return [
        [sides.name, word, *(f"{hits:,} of {total:,}" for hits, total in (old, new))]
        for word, (old, new) in counts.items()
        if old[0] * new[1] != new[0] * old[1]
    ]


def _slices(compared: list[Sides], columns: dict[str, dict[str, str]], metric: Metric) -> list[list[str]]:
    """Returns a row for each variant and slice, with the largest loss first."""
    found = []
    for sides, (key, cases) in product(compared, members_of(columns).items()):
        before, after = (arm.only(cases).level(metric) if arm else None for arm in (sides.before, sides.after))
        if before and after:
            gain = (after.mean - before.mean) * (-1 if metric.better == "lower" else 1)
            shown = [figures.amount(metric, each.mean) for each in (before, after)]
            found.append((gain, [sides.name, name_of(key), *shown, figures.gap(metric, before.mean, after.mean)]))
    return [row for _, row in sorted(found)]
