// An episode matches a search if it holds every word: in a reply, a result, a prompt or a tip.

import { el } from "./dom.js";
import { blockAt, idOf, run, tipsOf } from "./store.js";

const NOT_TEXT = new Set(["action", "output", "request", "options", "images"]);
const searchable = [];

export const wordsOf = (search = "") => search.toLowerCase().split(/\s+/).filter(Boolean);
const textIn = (value) => (typeof value === "object" && value !== null
  ? Object.entries(value).map(([key, part]) => (NOT_TEXT.has(key) ? "" : textIn(part))).join("\n")
  : typeof value === "string" ? value : "");
const sentIn = (turns = []) => turns.flatMap((turn) =>
  [...(turn.request ?? []), ...(turn.options ?? []), ...sentIn(turn.calls?.flatMap((call) => call.turns ?? []))]);

/** A block's texts are made together, the first time. A prompt that its episodes share is kept once. */
function searchableBlock(place) {
  searchable[place] ??= blockAt(place).then(({ texts, transcripts }) => ({
    sent: texts.map((text) => textIn(JSON.parse(text)).toLowerCase()),
    episodes: transcripts.map((each) => ({ text: textIn(each).toLowerCase(), sent: [...new Set(sentIn(each.turns))], tips: each.tips })),
  }));
  return searchable[place];
}

async function holdsAll(episode, words) {
  const block = await searchableBlock(Math.floor(episode.place / run.block));
  const own = block.episodes[episode.place % run.block];
  const more = [idOf(episode), ...tipsOf(episode, own).map((tip) => tip.text ?? "")].join("\n").toLowerCase();
  return words.every((word) => own.text.includes(word) || more.includes(word) || own.sent.some((at) => block.sent[at].includes(word)));
}

export async function searchFor(search, episodes, isStale) {
  const [words, found] = [wordsOf(search), []];
  if (!words.length) return episodes;
  for (const episode of episodes) {
    if (await holdsAll(episode, words)) found.push(episode);
    if (isStale()) break; // the reader has typed on
  }
  return found;
}

function markHits(holder, words) {
  if (!words.length) return;
  const pattern = new RegExp(`(${words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|")})`, "i");
  for (const block of holder.querySelectorAll("pre, pre ins")) {
    for (const node of [...block.childNodes].filter((each) => each.nodeType === Node.TEXT_NODE)) {
      node.replaceWith(...node.data.split(pattern).map((part, at) => (at % 2 ? el("mark", null, part) : part)));
    }
  }
}

/** A word that only a request holds opens the first such request. */
export function showHits(holder, words) {
  markHits(holder, words);
  const isMarked = (word) => [...holder.querySelectorAll("mark")].some((mark) => mark.textContent.toLowerCase().includes(word));
  for (const request of holder.querySelectorAll("details.request")) {
    const missing = words.filter((word) => !isMarked(word));
    if (!missing.length) break;
    request.make();
    markHits(request, words);
    request.open = missing.some(isMarked);
  }
}
