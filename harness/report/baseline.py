"""Says what `harness baseline` stored."""

from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import Any

from harness.common.files import shown
from harness.common.phrases import counted
from harness.gate.baseline_file import StoredResults
from harness.gate.storing import Stored
from harness.report.table import Table
from harness.report.terminal import Terminal
from harness.types import Notice


def _variants(stored: Stored) -> list[dict[str, Any]]:
    lines: dict[tuple[str, str], list[StoredResults]] = defaultdict(list)
    for key in sorted(stored.file.lines):
        lines[key[:2]].append(stored.file.lines[key])
    return [
        {
            "model": model,
            "variant": variant,
            "scenarios": len(own),
            "episodes": sum(line.trials for line in own),
            "success": fmean(fmean(line.results["success"]) for line in own),
        }
        for (model, variant), own in lines.items()
    ]


def as_json_data(stored: Stored) -> dict[str, Any]:
    counts = {name: getattr(stored, name) for name in ("written", "replaced", "removed", "live_calls")}
    return {"path": shown(stored.path), **counts, "variants": _variants(stored)}


def print_stored(terminal: Terminal, stored: Stored, command: Callable[..., str]) -> None:
    """`command` takes the name of a command and further flags, and gives it for this experiment."""
    variants, notices = _variants(stored), list(stored.notices)
    rows = [
        [each["variant"], each["model"], f"{each['scenarios']:,}", f"{each['episodes']:,}", f"{each['success']:.0%}"]
        for each in variants
    ]
    terminal.table(Table("The baseline", ["variant", "model", "scenarios", "episodes", "success"], rows))
    terminal.line()
    notices += [
        Notice("baseline_at_zero", f"{each['variant']} never succeeds, so no change can be worse. See why it fails.")
        for each in variants
        if not each["success"]
    ]
    if stored.of_earlier_agent:
        text = f"The results of {counted(stored.of_earlier_agent, 'scenario')} are of an earlier agent, and were kept."
        notices.append(Notice("earlier_agent", f"{text} To replace them:", command("baseline", "--record", "--fresh")))
    terminal.notes(notices)
    if not (stored.written or stored.removed):
        terminal.line(f"{shown(stored.path)} lacks nothing, and is unchanged.", "bold")
        return
    counts = (("added", stored.written - stored.replaced), ("replaced", stored.replaced), ("removed", stored.removed))
    done = ", ".join(f"{counted(number, 'line')} {what}" for what, number in counts if number)
    terminal.line(f"Wrote {shown(stored.path)}: {done}.", "bold")
    terminal.line(f"Commit baselines/ and cassettes/. After each change:  {command('gate', '--record')}")
