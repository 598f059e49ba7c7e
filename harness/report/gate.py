"""A gate's result in words. It is stored as gate.json, and every other form is made from it."""

import math
from typing import Any, Literal

from msgspec import Struct

from harness.report import figures, sentences
from harness.report.episode_text import episode_lines
from harness.report.sentences import STOP_WORDS, Tone
from harness.report.tables import Table
from harness.runs.folder import Results
from harness.runs.gate import Gate
from harness.runs.outcomes import notes_on
from harness.scoring.analysis import FORMAT
from harness.scoring.arms import Arm
from harness.scoring.comparison import Comparison, Difference, compare_arms
from harness.scoring.gate import Check, Sides, overall
from harness.scoring.metrics import BUILT_IN, SUCCESS, Metric, Row
from harness.scoring.planning import episodes_to_pass
from harness.spec.settings import GateSettings

GateVerdict = Literal["regressed", "no_regression", "inconclusive", "error"]
TONES: dict[str, Tone] = {"regressed": "bad", "no_regression": "good", "inconclusive": "plain", "error": "bad"}
_INCONCLUSIVE = {"exit_4": 4, "pass": 0, "fail": 1}


class Finding(Struct, frozen=True):
    variant: str
    rule: str
    verdict: GateVerdict
    text: str
    episode: str = ""  # one that shows the failure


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

    @property
    def rules_table(self) -> Table:
        rows = [[each.variant, each.rule, each.verdict.replace("_", " "), each.text] for each in self.findings]
        return Table(
            "Rules", ["variant", "rule", "verdict", "measured"], rows, [TONES[each.verdict] for each in self.findings]
        )

    @property
    def changes_table(self) -> Table:
        header = ["variant", "episodes that were", self.against, "now"]
        return Table("Changes in how episodes stopped", header, self.changes, note="These are counts, not tests.")


def summarise(gate: Gate, settings: GateSettings) -> GateSummary:
    after, compared = gate.after.results, [sides for sides in gate.sides if sides.before]
    verdict: GateVerdict = "error" if gate.error else overall(gate.checks)
    unchanged = bool(compared) and all(sides.unchanged for sides in compared)
    same = {sides.name for sides in compared if sides.unchanged}
    findings = [_finding(check, gate) for check in sorted(gate.checks, key=lambda check: check.variant in same)]
    faulted = {finding.variant for finding in findings if finding.verdict != "no_regression"}
    findings += [
        Finding(sides.name, "all", "no_regression", "Every request and verdict is the same.")
        for sides in compared
        if sides.unchanged and sides.name not in faulted
    ]
    statuses = {"regressed": 1, "no_regression": 0, "inconclusive": _INCONCLUSIVE[settings.inconclusive]}
    comparisons = [
        found
        for sides in compared
        if sides.before and not sides.unchanged
        for found in compare_arms([(sides.before, sides.after)], [SUCCESS])
    ]
    notes = [*gate.notes, *(note for comparison in comparisons for note in _notes(comparison))]
    if not (settings.bounds or gate.error) and (harmful := sum(bool(row["harms"]) for row in after.rows)):
        notes.append(f"{harmful:,} of the {len(after.rows):,} episodes did harm. A bound under gate can forbid that.")
    if (
        any(check.difference and check.decision == "regressed" for check in gate.checks)
        and not gate.before.about.live_calls
    ):
        notes.append(
            "The baseline is a stored sample, and a lucky one stays lucky. With a git ref, "
            "--record --fresh samples both sides anew."
        )
    if verdict == "inconclusive" and settings.inconclusive != "exit_4":
        notes.append(f"harness.yaml makes an inconclusive gate {settings.inconclusive}.")
    return GateSummary(
        format=FORMAT,
        experiment=after.about.experiment,
        against=gate.against,
        verdict=verdict,
        exit_status=gate.error.exit_status if gate.error else statuses[verdict],
        unchanged=unchanged,
        headline=_headline(gate, verdict, findings, unchanged),
        source=sentences.provenance(after.about),
        live_calls=after.about.live_calls + gate.ran_before * gate.before.about.live_calls,
        replayed_calls=after.about.replayed_calls + gate.ran_before * gate.before.about.replayed_calls,
        findings=sorted(
            findings, key=lambda finding: ["regressed", "inconclusive", "no_regression"].index(finding.verdict)
        ),
        checks=[check.as_json() for check in gate.checks],
        changes=[row for sides in compared for row in _changes(sides)],
        diff=gate.diff,
        notes=list(dict.fromkeys([*notes, *after.about.warnings])),
    )


def _notes(comparison: Comparison) -> list[str]:
    left_out = [note for note in notes_on(comparison) if not note.startswith("Scenarios that only")]
    return [*filter(None, [sentences.broken_note(comparison)]), *left_out]


def _headline(gate: Gate, verdict: GateVerdict, findings: list[Finding], unchanged: bool) -> str:
    if gate.error:
        return f"Could not run, so nothing is known about the change.\n{gate.error}"
    if verdict == "no_regression":
        same = "Every request and verdict is the same." if unchanged else "Every rule holds."
        return f"No regression against {gate.against}. {same}"
    first = next(finding for finding in findings if finding.verdict == verdict)
    return f"{verdict.capitalize()} against {gate.against}. In {first.variant}: {first.text}"


def _finding(check: Check, gate: Gate) -> Finding:
    metric, [sides] = check.metric, [sides for sides in gate.sides if sides.name == check.variant]
    if check.bound:
        limits = [
            f"{word} {figures.amount(metric, end)}"
            for word, end in (("at least", check.bound.min), ("at most", check.bound.max))
            if end is not None
        ]
        rule, text = (
            f"{metric.label} {' and '.join(limits)}",
            f"{metric.label} is {figures.amount(metric, check.mean)}.",
        )
        text += f" Episodes outside the bound: {len(check.culprits):,}." * bool(check.culprits)
        text += f" It is the same in {gate.against}, but a bound is absolute." * bool(
            check.culprits and sides.unchanged
        )
        culprits = check.culprits
    else:
        allowed = figures.tolerance(metric, check.tolerance)
        rule = f"{metric.label} {'grows' if metric.better == 'lower' else 'drops'} by less than {allowed}"
        rule += f" in {check.scenario}" * bool(check.scenario)
        text, culprits = _tested(check, sides), _worst(check, sides.after)
    episode = _episode(gate.after.results, culprits[0]) if culprits and check.decision == "regressed" else ""
    return Finding(check.variant, rule, check.decision, text, episode)


def _tested(check: Check, sides: Sides) -> str:
    metric, difference = check.metric, check.difference
    if not (difference and sides.before):
        return f"{metric.label} is unknown, so it cannot be tested."
    before, after = (
        figures.amount(metric, level.mean) for level in Comparison(sides.before, sides.after, []).levels(difference)
    )
    text = (
        f"{metric.label}{f' in {check.scenario}' * bool(check.scenario)} went from {before} to {after}: "
        f"{figures.estimate(difference)} "
        f"(95% interval {figures.interval(metric, difference.suite)}; one-sided {figures.p_value(check.p)})."
    )
    if check.decision == "inconclusive":
        text += f" That neither shows a regression nor rules one out. {_way_forward(check, difference, sides.after)}"
    return text


def _way_forward(check: Check, difference: Difference, arm: Arm) -> str:
    if check.metric.kind != "rate" or arm.copies:
        return "More scenarios would settle it."
    if check.metric.better == "higher" and not any(any(pair.a) for pair in difference.pairs):
        return "The baseline is at 0%, so no drop can show: add scenarios that it passes."
    trials = difference.needs(check.tolerance)[0]
    if all(len({*pair.a, *pair.b}) == 1 for pair in difference.pairs):  # nothing has varied so far
        trials = math.ceil(episodes_to_pass(check.tolerance) / len(difference.pairs))
    return f"About --repeat {trials} should settle it." if trials else "More scenarios would settle it."


def _worst(check: Check, arm: Arm) -> list[Row]:
    """Episodes of the scenario that got most worse, the worst first."""
    if not check.difference:
        return []
    sign = 1 if check.metric.better == "lower" else -1
    pair = max(check.difference.pairs, key=lambda pair: sign * (sum(pair.b) / len(pair.b) - sum(pair.a) / len(pair.a)))
    return sorted(arm.by_scenario[pair.scenario], key=lambda row: -sign * (check.metric.read(row) or 0))


def _episode(results: Results, row: Row) -> str:
    return "\n".join(text for text, _ in episode_lines(results.trace_of(row)))


def _changes(sides: Sides) -> list[list[str]]:
    def count(arm: Arm, metric: Metric) -> tuple[int, int]:
        values = metric.values(arm.scored)
        return round(sum(values)), len(values)

    assert sides.before
    arms = sides.before, sides.after.only(sides.before.by_scenario)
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
