// Keeps the reader's place: exactly in the history, and in the address by the row or the section at the top.

import { addressOf, opensViewer, stateInAddress, viewIn } from "./address.js";
import { byId } from "./dom.js";

const BELOW_THE_MENU = 100;
const panels = () => [...document.querySelectorAll("main details[id]")];

function placeOnScreen() {
  const isAtTop = (element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return top <= BELOW_THE_MENU && bottom > BELOW_THE_MENU;
  };
  const row = [...document.querySelectorAll("#table tbody tr")].find(isAtTop);
  const section = [...panels().filter((each) => each.open), ...document.querySelectorAll("main > section")].find(isAtTop);
  return row ? { at: row.dataset.key } : section && !byId("answer").contains(section) ? { section: section.id } : {};
}

export function keepPlace() {
  const state = stateInAddress();
  const entry = { ...history.state, top: scrollY, open: panels().filter((each) => each.open).map((each) => each.id) };
  const isSettled = byId("lost").hidden && !opensViewer(state);
  history.replaceState(entry, "", isSettled ? addressOf({ ...viewIn(state), ...placeOnScreen() }) : location.href);
}

export function showSection(id) {
  const section = byId(id);
  if (section.matches("details")) section.open = true;
  section.scrollIntoView();
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
}

/** Returns whether the history or the address named a place. */
export function restorePlace(state, entry) {
  if (entry?.top !== undefined) {
    for (const panel of entry.open ? panels() : []) panel.open = entry.open.includes(panel.id);
    scrollTo(0, entry.top);
    return true;
  }
  const row = [...document.querySelectorAll("#table tbody tr")].find((each) => each.dataset.key === state.at);
  if (row) row.scrollIntoView();
  else if (state.section) showSection(state.section);
  return Boolean(row || state.section);
}
