// Works out which rows and episodes a view holds, and in which order.

import { present } from "./dom.js";
import { searchFor } from "./search.js";
import { armWithName, rowOf, run } from "./store.js";

const fell = (cell) => cell.change < 0 || (!run.sides.length && cell.rate < cell.earlier?.rate);
const rose = (cell) => cell.change > 0 || (!run.sides.length && cell.rate > cell.earlier?.rate);
const rates = (row) => row.cells.map((cell) => cell.rate).filter((rate) => !Number.isNaN(rate));

const isFailure = (episode) => episode.success === 0;
const isError = (episode) => episode.stop === "error";

/** A tab keeps some episodes, or else whole cases, given the cells of the variants that are asked for. */
export const TABS = {
  failures: { words: "Failures", keeps: isFailure },
  disagreements: { words: "Disagreements", holds: (row) => new Set(rates(row)).size > 1 },
  regressions: { words: "Regressions", holds: (row, cells) => cells.some(fell) },
  improvements: { words: "Improvements", holds: (row, cells) => cells.some(rose) },
  changed: { words: "Changed", holds: (row, cells) => cells.some((cell) => cell.earlier) },
  errors: { words: "Errors", keeps: isError },
};

export const tabsThatApply = () => present([
  "failures",
  run.arms.length > 1 && !run.hasTwoRuns && "disagreements",
  (run.sides.length > 0 || run.earlierName === "the baseline") && ["regressions", "improvements"],
  run.earlier.length > 0 && "changed",
  run.episodes.some(isError) && "errors",
]);

function rowsOfTrials(scenario) {
  const byTrial = new Map();
  for (const each of scenario.episodes) {
    if (!byTrial.has(each.trial)) byTrial.set(each.trial, []);
    byTrial.get(each.trial).push(each);
  }
  const rows = [...byTrial].map(([trial, episodes]) => rowOf(scenario, episodes, trial));
  const whole = run.rows.find((row) => row.scenario === scenario);
  if (rows.length === 1) return [whole];
  // Two trials with one number have nothing to do with each other, so only the whole case can be better or worse.
  for (const row of rows) row.cells.forEach((cell, arm) => Object.assign(cell, { change: 0, earlier: whole.cells[arm].earlier }));
  return rows.map((row) => ({ ...row, whole }));
}

/** One scenario alone gets a row for each trial. */
function rowsFor({ scenario: name, slice, label }) {
  const scenario = name ? run.scenarios.find((each) => each.name === name) : run.scenarios.length === 1 && run.scenarios[0];
  if (scenario) scenario.rows ??= rowsOfTrials(scenario);
  return (scenario ? scenario.rows : run.rows).filter((row) =>
    (!slice || row.scenario.slices.includes(slice)) && (!label || row.scenario.label === label));
}

/** By default, losses come first, then the widest gaps, and then the most failures. */
function interestOf(row) {
  const [own, losses] = [rates(row), row.cells.filter(fell).length];
  const gap = own.length ? Math.max(...own) - Math.min(...own) : 0;
  return (losses > 0) * 100 + gap * 10 + (own.length ? 1 - Math.min(...own) : 0.5);
}

function sorted(rows, sort = "") {
  const [sign, by] = sort.startsWith("-") ? [-1, sort.slice(1)] : [1, sort];
  const arm = armWithName(by.replace(/^rate:/, ""));
  if (by === "case") {
    const { compare } = new Intl.Collator("en", { numeric: true });
    return rows.sort((one, other) => sign * compare(one.key, other.key));
  }
  const keyOf = arm >= 0 ? (row) => sign * (Number.isNaN(row.cells[arm].rate) ? 2 : row.cells[arm].rate) : (row) => -(row.interest ??= interestOf(row));
  return rows.sort((one, other) => keyOf(one) - keyOf(other));
}

/** Returns the rows, the episodes in them that match, and the rows that each tab would have. */
export async function select(view, isStale) {
  const arm = view.variant ? armWithName(view.variant) : -1;
  const candidates = rowsFor(view);
  const episodes = candidates.flatMap((row) => row.episodes).filter((each) =>
    (arm < 0 || each.arm === arm)
    && (!view.outcome || each.tags.includes(view.outcome))
    && (!view.predicted || each.predicted === view.predicted));
  const found = new Set(await searchFor(view.search, episodes, isStale));
  const all = candidates.filter((row) => row.episodes.some((each) => found.has(each)));
  const isIn = ({ keeps, holds }, row, whole = row.whole ?? row) =>
    (keeps ? row.episodes.some((each) => found.has(each) && keeps(each)) : holds(whole, arm < 0 ? whole.cells : [whole.cells[arm]]));
  const within = (tab) => all.filter((row) => isIn(TABS[tab], row));
  const chosen = Object.hasOwn(TABS, view.show) && TABS[view.show];
  const rows = sorted(chosen ? within(view.show) : [...all], view.sort);
  const counts = Object.fromEntries([["", all.length], ...tabsThatApply().map((tab) => [tab, within(tab).length])]);
  const matching = rows.flatMap((row) => row.episodes).filter((each) => found.has(each) && (!chosen.keeps || chosen.keeps(each)));
  return { rows, counts, matching: new Set(matching) };
}

/** Returns the episode that stands for a cell: one that matches, and a failure before a success. */
export function shownOf(cell, matching) {
  const own = cell.episodes.filter((each) => matching.has(each));
  const choices = own.length ? own : cell.episodes;
  return choices.find(isFailure) ?? choices.find(isError) ?? choices[0];
}
