// The address says all that is shown, so that Back, a reload and a shared link lead to the same view.

import { byId } from "./dom.js";
import { armWithName, episodeWithId, run } from "./store.js";

export const FILTERS = ["show", "variant", "outcome", "slice", "label", "predicted", "scenario", "search"];
const OF_THE_TABLE = [...FILTERS, "sort", "rows"];
const OF_THE_VIEWER = ["episode", "beside", "turn", "tip", "prompt"];
const OF_THE_PLACE = ["section", "at"];

export function stateInAddress() {
  const address = location.hash.slice(1);
  return address && !address.includes("=") ? { section: address } : Object.fromEntries(new URLSearchParams(address));
}

const only = (state, keys) => Object.fromEntries(keys.filter((key) => state[key]).map((key) => [key, state[key]]));
export const viewIn = (state) => only(state, OF_THE_TABLE);
export const filtersIn = (state) => only(state, FILTERS);
export const placeIn = (state) => only(state, OF_THE_PLACE);
export const opensViewer = (state) => Boolean(state.episode || state.tip || state.prompt);
export const link = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;
export const addressOf = (state) => (link(state) === "#" ? location.href.split("#")[0] : link(state));

/** Returns the parts of an address that name nothing in this report. */
export function whatIsMissing(state) {
  const known = {
    variant: (name) => armWithName(name) >= 0,
    prompt: (name) => armWithName(name) >= 0,
    scenario: (name) => run.scenarios.some((each) => each.name === name),
    slice: (name) => run.scenarios.some((each) => each.slices.includes(name)),
    label: (name) => run.scenarios.some((each) => each.label === name),
    outcome: (name) => ["success", "failure"].includes(name) || run.tagSets.some((tags) => tags.includes(name)),
    episode: episodeWithId,
    beside: episodeWithId,
    tip: (place) => run.tips[Number(place)],
    section: byId,
  };
  const keys = [...OF_THE_TABLE, ...OF_THE_VIEWER, ...OF_THE_PLACE];
  return Object.entries(state).filter(([key, value]) => !keys.includes(key) || (value && known[key] && !known[key](value)));
}

export function tellOfDamage(missing) {
  const names = missing.map(([key, value]) => `${key} "${value}"`).join(" or ");
  byId("lost").hidden = !missing.length;
  byId("lost").textContent = missing.length ? `This link is damaged, or is for another run: this report has no ${names}.` : "";
}
