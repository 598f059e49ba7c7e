// Shows what the address says, and turns the reader's clicks into addresses.

import { addressOf, filtersIn, opensViewer, placeIn, stateInAddress, tellOfDamage, viewIn, whatIsMissing } from "./address.js";
import { byId, copyCommand } from "./dom.js";
import { exportView } from "./export.js";
import { drawFilters } from "./filters.js";
import { followTheRun } from "./live.js";
import { keepPlace, restorePlace, showSection } from "./place.js";
import { drawResults } from "./results.js";
import { loadIndex } from "./store.js";
import { drawViewer, onKeyInViewer, viewer } from "./viewer.js";

let isFollowing = false;

async function follow({ stays = false } = {}) {
  const [given, entry] = [stateInAddress(), history.state];
  const missing = whatIsMissing(given);
  const state = Object.fromEntries(Object.entries(given).filter(([key]) => !missing.some(([lost]) => lost === key)));
  isFollowing = true;
  tellOfDamage(missing);
  if (!opensViewer(state)) viewer.close();
  await drawResults(viewIn(state));
  if (missing.length) byId("lost").scrollIntoView({ block: "center" });
  else if (!stays && !restorePlace(state, entry) && Object.keys(filtersIn(state)).length) {
    byId("results").scrollIntoView();
    byId("count").focus({ preventScroll: true });
  }
  if (opensViewer(state)) await drawViewer(state);
  isFollowing = false;
}

/** The viewer has one entry in the history, however far the reader goes in it. So has a search, however many keys it takes. */
function goTo(state, { stays = false, isTyping = false } = {}) {
  const isSameEntry = (viewer.open && opensViewer(state)) || (isTyping && history.state?.isTyping);
  keepPlace();
  if (isSameEntry) history.replaceState(history.state, "", addressOf(state));
  else history.pushState({ isTyping, isOverPage: opensViewer(state), top: stays ? scrollY : undefined }, "", addressOf(state));
  return follow({ stays });
}

/** Closing goes back to the entry from which the viewer was opened, so that it leaves none of its own behind. */
function onViewerClosed() {
  const state = stateInAddress();
  if (viewer.open || !opensViewer(state)) return;
  if (history.state?.isOverPage) history.back();
  else history.replaceState({ top: scrollY }, "", addressOf({ ...viewIn(state), ...placeIn(state) }));
}

async function onClick(event) {
  if (event.target.matches("button.copy")) await copyCommand(event.target);
  const anchor = event.target.closest("a[href^='#']");
  if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [address, view] = [anchor.getAttribute("href").slice(1), viewIn(stateInAddress())];
  if (anchor.closest("nav")) {
    await goTo({ ...view, section: address }, { stays: true });
    showSection(address);
    return;
  }
  const state = Object.fromEntries(new URLSearchParams(address));
  await goTo(state.prompt ? { ...view, ...state } : state, { stays: opensViewer(state) || "stay" in anchor.dataset });
  if (anchor.dataset.focus) document.querySelectorAll("#table tbody tr")[anchor.dataset.focus]?.querySelector("a")?.focus();
}

function whenScrollingStops(act) {
  let timer;
  addEventListener("scroll", () => {
    clearTimeout(timer);
    timer = setTimeout(() => isFollowing || act(), 150);
  });
}

loadIndex().then(async () => {
  history.scrollRestoration = "manual";
  drawFilters((changes, isTyping) => goTo({ ...viewIn(stateInAddress()), rows: null, ...changes }, { stays: true, isTyping }));
  byId("export").addEventListener("click", exportView);
  viewer.addEventListener("close", onViewerClosed);
  viewer.addEventListener("keydown", onKeyInViewer);
  viewer.addEventListener("click", (event) => event.target === viewer && event.offsetX < 0 && viewer.close());
  addEventListener("click", onClick);
  addEventListener("popstate", () => follow());
  await follow();
  addEventListener("toggle", () => isFollowing || keepPlace(), true);
  addEventListener("beforeunload", keepPlace);
  whenScrollingStops(keepPlace);
  followTheRun(keepPlace);
  document.body.dataset.ready = "true";
});
