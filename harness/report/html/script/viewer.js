// Shows an episode, two side by side, or a variant's prompt, in a dialog over the results.

import { link, viewIn } from "./address.js";
import { field } from "./checks.js";
import { drawLines } from "./diff.js";
import { byId, el, fill } from "./dom.js";
import { drawPair, partnersOf, promptDiff } from "./pair.js";
import { shown } from "./results.js";
import { showHits, wordsOf } from "./search.js";
import { shownOf } from "./selection.js";
import { armWithName, episodeWithId, idOf, run, transcriptOf } from "./store.js";
import { drawTranscript, everyTurn, requestOf } from "./transcript.js";

export const viewer = byId("viewer");

function open(heading, actions, body, kind = "") {
  const title = el("h2", { id: "viewer-title", tabindex: -1 }, heading);
  const header = el("header", null, title, actions, el("button", { onclick: () => viewer.close() }, "Close"));
  viewer.className = kind;
  fill(viewer, header, el("div.body", null, body));
  if (!viewer.open) viewer.showModal();
  viewer.style.setProperty("--header", `${header.offsetHeight}px`);
  viewer.scrollTop = 0;
  title.focus();
}

function drawWarmUp({ tip, ...rest }) {
  const { id, text, chat } = run.tips[Number(tip)];
  open(`The warm-up chat ${id}`, el("a", { href: link(rest) }, "Back to the episode"), el("div.card", null, field("chat", chat), field("tip", text)));
}

async function drawPrompt(name) {
  const arm = armWithName(name);
  const [baseline] = run.sides.find(([, candidate]) => candidate === arm) ?? [];
  const own = run.episodes.filter((each) => each.arm === arm);
  const episode = own.find((each) => each.stop !== "error") ?? own[0];
  const other = episode.scenario.episodes.find((each) => each.arm === baseline && each.stop !== "error");
  const transcript = await transcriptOf(episode);
  const lines = other ? promptDiff([await transcriptOf(other), transcript]) : [];
  const firsts = everyTurn(transcript.turns).filter((turn, at, all) => all.findIndex((each) => each.role === turn.role) === at);
  open(`The prompt of ${run.arms[arm].short}`, null, [
    el("p.note", null, firsts.length ? `As it was sent for ${episode.scenario.name}.` : "It made no request."),
    lines.some(([mark]) => mark !== " ") && [el("h3", null, `Against ${run.arms[baseline].short}`), drawLines(lines)],
    firsts.map((turn) => el("div.card", null, firsts.length > 1 && el("h4", null, turn.role),
      requestOf(turn, transcript.texts).map(([role, text]) => field(role, text)))),
  ]);
}

/** Returns the episode of the next or the previous row, in the same variant where that matches the filters. */
function neighbourOf(episode, step) {
  const at = shown.rows.findIndex((row) => row.episodes.includes(episode));
  const row = at >= 0 && shown.rows[at + step];
  const choices = row ? [row.cells[episode.arm], ...row.cells].map((cell) => shownOf(cell, shown.matching)) : [];
  return choices.find((each) => shown.matching.has(each));
}

/** Returns the turn that the address names, or else the one that shows what was filtered for. */
function turnAskedFor({ turn: number, outcome = "" }, { turns, causes }) {
  const all = everyTurn(turns);
  if (number) return all.find((turn) => turn.number === Number(number));
  const [kind, name] = outcome.split(/: (.*)/s);
  const cause = causes.find(([each]) => each === (kind === "harm" ? `harm:${name}` : name) || (outcome === "any harm" && each.startsWith("harm:")));
  const shows = {
    "parse error": (turn) => turn.faults?.includes(name),
    stop: (turn) => turn.surplus === "counts",
    "an unreadable reply": (turn) => turn.status === "unreadable",
    "a repaired reply": (turn) => turn.status === "repaired",
    "a correction": (turn) => turn.correction,
    "an invalid call": (turn) => turn.calls?.some((call) => call.outcome === "invalid"),
    "a call that a tool refused": (turn) => turn.calls?.some((call) => call.outcome === "failed"),
    "code that failed": (turn) => turn.failure,
    "a message went unanswered": (turn) => turn.unanswered,
  };
  return cause ? all.find((turn) => turn.key === cause[2] + 1) : Object.hasOwn(shows, kind) && all.find(shows[kind]);
}

async function drawEpisodes(state) {
  const [address, episodes] = [location.hash, [state.episode, state.beside].map(episodeWithId).filter(Boolean)];
  const transcripts = await Promise.all(episodes.map(transcriptOf));
  if (address !== location.hash) return;
  const [episode, beside] = episodes;
  const to = (one, other) => link({ ...viewIn(state), episode: idOf(one), beside: other && idOf(other) });
  const step = (by, words, key) => {
    const next = neighbourOf(episode, by);
    const partner = next && beside && partnersOf(next, beside.arm === episode.arm ? undefined : beside.arm)[0];
    return next && el("a", { href: to(next, partner), "data-key": key, title: `Press ${by < 0 ? "←" : "→"}` }, words);
  };
  const [partner] = partnersOf(episode);
  const actions = [
    step(-1, "← Previous", "ArrowLeft"),
    step(1, "Next →", "ArrowRight"),
    beside ? el("a", { href: to(episode) }, "Back to one episode") : partner && el("a", { href: to(episode, partner) }, "Compare side by side"),
  ];
  const body = beside ? drawPair(episodes, transcripts, (other) => to(episode, other)) : drawTranscript(episode, transcripts[0]);
  open(episode.scenario.name, actions, body, beside ? "wide" : "");
  showHits(viewer, wordsOf(state.search));
  const asked = !beside && turnAskedFor(state, transcripts[0]);
  const turn = asked && viewer.querySelector(`.turn[data-key="${asked.key}"]`);
  if (turn) turn.classList.add("asked");
  const ofTurn = beside && state.turn && [...viewer.querySelectorAll(".turn h4 a")].find((each) => each.textContent === `Turn ${state.turn}`);
  const target = (state.turn ? turn || ofTurn : viewer.querySelector("mark") ?? turn) || viewer.querySelector(".fork");
  target?.scrollIntoView({ block: target === turn ? "start" : "nearest" });
}

export function drawViewer(state) {
  if (state.prompt) return drawPrompt(state.prompt);
  return state.tip ? drawWarmUp(state) : drawEpisodes(state);
}

export function onKeyInViewer(event) {
  const key = { j: "ArrowRight", k: "ArrowLeft" }[event.key] ?? event.key;
  const anchor = [...viewer.querySelectorAll("header a")].find((each) => each.dataset.key === key);
  if (anchor && !(event.altKey || event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    anchor.click();
  }
}
