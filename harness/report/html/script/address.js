// The address says what is shown: #variant=…&scenario=…&episode=…&beside=…  Its entry in the history says where on the page.

const KEYS = [...FILTERS, "episode", "beside", "tip", "section"];

function stateInAddress() {
  const address = location.hash.slice(1);
  return address && !address.includes("=") ? { section: address } : Object.fromEntries(new URLSearchParams(address));
}

const filtersIn = (state) => Object.fromEntries(FILTERS.filter((name) => state[name]).map((name) => [name, state[name]]));
const addressOf = (state) => (Object.keys(state).length ? link(state) : location.href.split("#")[0]);
const keepPlace = () => history.replaceState({ ...history.state, top: scrollY }, "");

/** Typing makes one entry in the history, however many keys it takes. */
function goTo(state, isTyping = false) {
  keepPlace();
  const entry = [{ top: scrollY, isTyping }, "", addressOf(state)];
  if (isTyping && history.state.isTyping) history.replaceState(...entry);
  else history.pushState(...entry);
}

function whatIsMissing(state) {
  const known = {
    variant: (name) => run.arms.some((arm) => arm.name === name),
    scenario: (name) => run.scenarios.includes(name),
    outcome: (name) => run.outcomes.has(name),
    episode: episodeWithId,
    beside: episodeWithId,
    tip: (place) => run.tips[place],
    section: byId,
  };
  return Object.entries(state).filter(([key, value]) => !KEYS.includes(key) || (value && known[key] && !known[key](value)));
}

function tellOfDamage(missing) {
  const names = missing.map(([key, value]) => `${key} "${value}"`).join(" or ");
  byId("lost").hidden = !missing.length;
  byId("lost").textContent = missing.length ? `This link is damaged, or is for another run: this report has no ${names}.` : "";
}
