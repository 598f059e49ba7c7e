// The address says what is shown: #variant=…&scenario=…&episode=…&beside=…

const viewer = byId("viewer");
const stateInAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const filtersIn = (state) => Object.fromEntries(FILTERS.filter((name) => state[name]).map((name) => [name, state[name]]));

async function drawViewer(state, episodes) {
  const address = location.hash;
  const transcripts = await Promise.all(episodes.map(transcriptOf));
  if (address !== location.hash) return;
  const [episode, beside] = episodes;
  const to = (one, other) => link({ ...filtersIn(state), episode: idOf(one), ...(other && { beside: other }) });
  const place = listed.episodes.indexOf(episode);
  const neighbour = (step, text) => place >= 0 && listed.episodes[place + step] && el("a", { href: to(listed.episodes[place + step]) }, text);
  const [partner] = partnersOf(episode);
  const title = el("h2", { id: "viewer-title", tabindex: -1 }, `${run.scenarios[episode.scenario]}, trial ${episode.trial}`);
  const actions = beside
    ? el("a", { href: to(episode) }, "Back to one episode")
    : [neighbour(-1, "Previous"), neighbour(1, "Next"), partner && el("a", { href: to(episode, idOf(partner)) }, "Compare side by side")];
  const body = beside
    ? drawPair(episodes, transcripts, (id) => { location.hash = to(episode, id); })
    : drawTranscript(episode, transcripts[0]);
  const choosing = document.activeElement.matches("dialog select");
  viewer.className = beside ? "wide" : "";
  fill(viewer, el("header", null, title, actions, el("button", { onclick: () => viewer.close() }, "Close")), el("div.body", null, body));
  if (!viewer.open) viewer.showModal();
  viewer.scrollTop = 0;
  ((choosing && viewer.querySelector("select")) || title).focus();
}

async function follow() {
  const state = stateInAddress();
  const filters = filtersIn(state);
  const episodes = [state.episode, state.beside].map(episodeWithId).filter(Boolean);
  const isSection = !location.hash.includes("=") && location.hash.length > 1;
  const goesToList = Object.keys(filters).length > 0 && !episodes.length && !viewer.open;
  if (!episodes.length) viewer.close();
  if (!isSection || listed.key === null) await drawList(filters);
  if (episodes.length) await drawViewer(state, episodes);
  if (goesToList) {
    byId("episodes").scrollIntoView();
    byId("count").focus({ preventScroll: true });
  }
}

function rewriteAddress(filters) {
  history.replaceState(null, "", Object.keys(filters).length ? link(filters) : location.href.split("#")[0]);
  return drawList(filters);
}

loadIndex().then(async () => {
  drawGrid();
  drawFilters(rewriteAddress);
  viewer.addEventListener("close", () => !viewer.open && stateInAddress().episode && rewriteAddress(filtersIn(stateInAddress())));
  viewer.addEventListener("click", (event) => event.target === viewer && event.offsetX < 0 && viewer.close());
  // A second click on the same cell changes no address, and must still lead to its episodes.
  byId("grid").addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && follow());
  addEventListener("hashchange", follow);
  await follow();
  document.body.dataset.ready = "true";
});
