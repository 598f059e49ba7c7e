// Draws the tabs and the filters above the results.

import { filtersIn, link } from "./address.js";
import { byId, counted, el, fill, number } from "./dom.js";
import { TABS } from "./selection.js";
import { run } from "./store.js";

const AS_CHIPS = { scenario: "Only", predicted: "Answered" };

function tally(values) {
  const counts = new Map();
  for (const value of values) if (value) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort(([one], [other]) => (one < other ? -1 : 1));
}

function choice(name, words, unit, options) {
  const option = ([value, count, text = value]) => el("option", { value }, `${text} (${counted(count, unit)})`);
  return options.length > 1 && el("select", { name, "aria-label": words }, el("option", { value: "" }, `${words}: all`), options.map(option));
}

/** `changed` gets the filters, and whether the reader is typing. */
export function drawFilters(changed) {
  const form = byId("filters");
  const ofArms = new Map(tally(run.episodes.map((each) => run.arms[each.arm].name)));
  const outcomes = tally(run.episodes.flatMap((each) => each.tags)).map(([name, count]) => [name, count, run.tagWords[name]]);
  fill(
    form,
    choice("variant", "Variant", "episode", run.arms.map((arm) => [arm.name, ofArms.get(arm.name) ?? 0, arm.short])),
    choice("outcome", "Outcome", "episode", outcomes),
    choice("slice", "Slice", run.unit, tally(run.scenarios.flatMap((each) => each.slices))),
    choice("label", "Class", run.unit, tally(run.scenarios.map((each) => each.label))),
    el("input", { name: "search", type: "search", "aria-label": "Search", placeholder: "Search all text" }),
    el("span.chips"),
  );
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => changed({ [target.name]: target.value }, target.name === "search"));
}

export function showFilters(view) {
  const form = byId("filters");
  for (const field of form.querySelectorAll("[name]")) {
    if (field.value !== (view[field.name] ?? "")) field.value = view[field.name] ?? "";
  }
  const without = (changes) => ({ href: link({ ...view, rows: null, ...changes }), "data-stay": "" });
  const chips = Object.entries(AS_CHIPS).filter(([name]) => view[name]).map(([name, words]) =>
    el("a.tag", { ...without({ [name]: null }), "aria-label": `Remove the filter on ${view[name]}` }, `${words} ${view[name]} ×`));
  const clear = Object.keys(filtersIn(view)).length > 0 && el("a", { href: link({ sort: view.sort }), "data-stay": "" }, "Clear");
  fill(form.querySelector(".chips"), chips, clear);
}

export function showTabs(view, counts) {
  const focused = document.activeElement?.dataset.tab;
  const wordsFor = (tab) => (tab === "changed" ? `Changed since ${run.earlierName}` : TABS[tab]?.words ?? "All");
  fill(byId("tabs"), Object.entries(counts).map(([tab, count]) => {
    const attributes = { href: link({ ...view, rows: null, show: tab }), "data-stay": "", "data-tab": tab };
    return el("a", { ...attributes, "aria-current": (view.show ?? "") === tab && "true" }, wordsFor(tab), " ", el("b", null, number(count)));
  }));
  if (focused !== undefined) byId("tabs").querySelector(`[data-tab="${focused}"]`)?.focus();
}
