// Saves the episodes of the view as CSV.

import { el } from "./dom.js";
import { shown } from "./results.js";
import { outcomeOf, run, transcriptOf } from "./store.js";

/** A spreadsheet would run text that starts like a formula. */
function asCell(value) {
  const text = String(value ?? "");
  return `"${(/^\s*[=+\-@]|^[\t\r\n]/.test(text) ? `'${text}` : text).replaceAll('"', '""')}"`;
}

async function recordOf(episode) {
  const { task, answer, checks, causes, latency } = await transcriptOf(episode);
  const { name, label, slices } = episode.scenario;
  return new Map([
    [run.unit, name], ["variant", run.arms[episode.arm].name], ["trial", episode.trial], ["input", task], ["answer", answer],
    ["result", outcomeOf(episode).word], ["causes", causes.map(([cause]) => cause).join(";")], ["latency", latency],
    ...(label === null ? [] : [["label", label], ["predicted", episode.predicted]]),
    ...(slices.length ? [["slices", slices.join(";")]] : []),
    ...checks.map((check) => [`check:${check.name}`, Number(check.passed)]),
    ...checks.filter((check) => check.score).map((check) => [`score:${check.name}`, check.score]),
  ]);
}

export async function exportView() {
  const [episodes, records] = [[...shown.matching], new Map()];
  for (const episode of [...episodes].sort((one, other) => one.place - other.place)) { // so that each block is unpacked once
    records.set(episode, await recordOf(episode));
  }
  const columns = [...new Set([...records.values()].flatMap((record) => [...record.keys()]))];
  const lines = [columns, ...episodes.map((episode) => columns.map((column) => records.get(episode).get(column)))];
  const file = new Blob(["\uFEFF", ...lines.map((cells) => `${cells.map(asCell).join(",")}\r\n`)], { type: "text/csv" });
  el("a", { href: URL.createObjectURL(file), download: `${run.name}.csv` }).click();
}
