// Draws the table of results: a row for each case, and a column for each variant.

import { link } from "./address.js";
import { drawCheckTag } from "./checks.js";
import { breakable, byId, clipped, counted, el, fill, number, tag } from "./dom.js";
import { showFilters, showTabs } from "./filters.js";
import { select, shownOf } from "./selection.js";
import { idOf, outcomeOf, run, transcriptOf } from "./store.js";
import { drawImage } from "./transcript.js";

const FIRST_ROWS = 25;
const MORE_ROWS = 100;
const MOST_MARKS = 10;
const LONGEST_TEXT = 400;

/** What the table holds now. The viewer steps through it, and the export writes it. */
export const shown = { key: null, view: {}, rows: [], matching: new Set() };

const episodeLink = (episode) => link({ ...shown.view, episode: idOf(episode) });

function drawTrials(cell, scenario) {
  const marks = cell.episodes.slice(0, MOST_MARKS).map((each) => {
    const { kind, mark, word } = outcomeOf(each);
    return el(`a.trial.${kind}`, { href: episodeLink(each), title: `Trial ${each.trial}: ${word}`, "aria-label": `Trial ${each.trial}: ${word}` }, mark);
  });
  const all = { href: link({ scenario: scenario.name }), title: "Show each trial" };
  return [cell.scored > 0 && el("a.verdict", all, `${number(cell.won)} of ${number(cell.scored)}`), el("span.trials", null, marks, cell.episodes.length > MOST_MARKS && el("a", all, "…"))];
}

function drawChange({ change, earlier }) {
  const words = earlier && (earlier.scored > 1 ? `${earlier.won} of ${earlier.scored}` : earlier.won ? "pass" : "fail");
  return [
    Boolean(change) && el("small", { title: "Against the baseline" }, change > 0 ? "▲ better" : "▼ worse"),
    earlier && el("small", { title: `In ${run.earlierName}` }, `was ${words}`),
  ];
}

async function drawCell(cell, arm, scenario) {
  const label = { "data-label": run.arms[arm].short };
  const episode = shownOf(cell, shown.matching);
  if (!episode) return el("td.note", label, "not run");
  const { answer, checks, causes, ending } = await transcriptOf(episode);
  const { kind, mark, word } = outcomeOf(episode);
  const isAside = !cell.episodes.some((each) => shown.matching.has(each));
  const reasons = causes.filter(([name]) => !/^check:|^wrong_class$/.test(name)).map(([, sentence]) => sentence);
  return el(`td.${kind}.${kind === "fail" && cell.won > 0 ? "some" : ""}.${isAside ? "aside" : ""}`, label,
    el("div.head", null, cell.episodes.length > 1 ? drawTrials(cell, scenario) : el("b.verdict", null, `${mark} ${word}`), drawChange(cell)),
    (kind === "error" ? [clipped(ending, 200)] : reasons).map((sentence) => el("p.reason", null, sentence)),
    el("a.text", { href: episodeLink(episode) }, answer?.trim() ? clipped(answer.trim(), LONGEST_TEXT) : el("i", null, "No answer")),
    checks.length > 0 && el("div", null, checks.map(drawCheckTag)));
}

async function drawRow({ key, scenario, trial, cells, episodes }) {
  const [{ task = "", images }, ...drawn] = await Promise.all([transcriptOf(episodes[0]), ...cells.map((cell, arm) => drawCell(cell, arm, scenario))]);
  return el("tr", { "data-key": key },
    el("th", { scope: "row" },
      el("div.head", null, el("span.name", null, breakable(scenario.name), trial !== undefined && `, trial ${trial}`)),
      el("p.text", null, clipped(task, LONGEST_TEXT)),
      images.slice(0, 2).map(drawImage),
      el("div", null, scenario.label && tag(`label: ${scenario.label}`), scenario.slices.map((name) => tag(name)))),
    drawn);
}

function drawHeading(words, by) {
  const { sort } = shown.view;
  const next = sort === by ? `-${by}` : sort === `-${by}` ? null : by;
  const order = sort === by ? "ascending" : sort === `-${by}` && "descending";
  return el("th", { scope: "col", "aria-sort": order },
    el("a", { href: link({ ...shown.view, sort: next }), "data-stay": "", title: "Sort" }, breakable(words)));
}

export async function drawResults(view) {
  const key = link(view);
  if (key === shown.key) return;
  shown.key = key;
  const isStale = () => shown.key !== key;
  showFilters(view);
  if (view.search) byId("count").textContent = "Searching…";
  const { rows, counts, matching } = await select(view, isStale);
  if (isStale()) return;
  Object.assign(shown, { view, rows, matching });
  const size = Number(view.rows) || FIRST_ROWS;
  const drawn = await Promise.all(rows.slice(0, size).map(drawRow));
  if (isStale()) return;
  const headings = [drawHeading(run.unit, "case"), run.arms.map((arm) => drawHeading(arm.short, `rate:${arm.name}`))];
  const more = { href: link({ ...view, rows: size + MORE_ROWS }), "data-stay": "", "data-focus": size };
  fill(byId("table"),
    rows.length === 0 ? el("p.card.note", null, "Nothing matches.") : el("div.scroll", { role: "region", "aria-label": "Results" },
      el("table", { style: `--arms: ${run.arms.length}` }, el("thead", null, el("tr", null, headings)), el("tbody", null, drawn))),
    rows.length > size && el("a.more", more, `Show more (${number(rows.length - size)} left)`));
  showTabs(view, counts);
  const unit = rows[0]?.trial === undefined ? run.unit : "trial";
  byId("count").textContent = `${number(matching.size)} of ${counted(run.episodes.length, "episode")}, in ${counted(rows.length, unit)}`;
}
