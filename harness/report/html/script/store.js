// Holds the episodes, as index.py and payload.py packed them.

import { byId } from "./dom.js";

const KEPT_BLOCKS = 64;
const unpackedBlocks = new Map();
export const run = {};

async function unpack(id) {
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

/** A row holds a cell for each variant, and a cell holds that variant's episodes. */
export function rowOf(scenario, episodes, trial) {
  const cells = run.arms.map(() => ({ episodes: [], scored: 0, won: 0 }));
  for (const episode of episodes) {
    const cell = cells[episode.arm];
    cell.episodes.push(episode);
    cell.scored += episode.success !== null;
    cell.won += episode.success ?? 0;
  }
  for (const cell of cells) cell.rate = cell.won / cell.scored;
  for (const [a, b] of run.sides) cells[b].change ??= cells[b].rate - cells[a].rate || 0;
  return { scenario, trial, episodes, cells, key: trial === undefined ? scenario.name : `${scenario.name}|${trial}` };
}

export async function loadIndex() {
  Object.assign(run, await unpack("index"));
  for (const scenario of run.scenarios) scenario.episodes = [];
  run.episodes = run.episodes.map(([arm, at, trial, success, stop, tags, predicted], place) => {
    const episode = { place, arm, trial, success, stop, predicted, scenario: run.scenarios[at], tags: run.tagSets[tags] };
    episode.scenario.episodes.push(episode);
    return episode;
  });
  run.rows = run.scenarios.map((scenario) => rowOf(scenario, scenario.episodes));
  for (const [arm, at, won, scored] of run.earlier) run.rows[at].cells[arm].earlier = { won, scored, rate: won / scored };
}

export function blockAt(place) {
  if (!unpackedBlocks.has(place)) unpackedBlocks.set(place, unpack(`block-${place}`));
  const block = unpackedBlocks.get(place);
  if (unpackedBlocks.size > KEPT_BLOCKS) unpackedBlocks.delete(unpackedBlocks.keys().next().value);
  return block;
}

/** Returns each tip with its place among all the tips. A run of the first release knows only their names. */
export function tipsOf(episode, { tips = [] }) {
  const pool = (run.pools[episode.place] ?? []).map((place) => ({ ...run.tips[place], place }));
  return tips.map((id) => pool.find((tip) => tip.id === id) ?? { id });
}

export async function transcriptOf(episode) {
  const { texts, transcripts } = await blockAt(Math.floor(episode.place / run.block));
  const transcript = transcripts[episode.place % run.block];
  return { turns: [], checks: [], causes: [], images: [], ...transcript, tips: tipsOf(episode, transcript), texts };
}

// A link names an episode by what it is, so that it still works once the report is rebuilt.
export const idOf = (episode) => `${run.arms[episode.arm].name}|${episode.scenario.name}|${episode.trial}`;
export const episodeWithId = (id) => id && run.episodes.find((episode) => idOf(episode) === id);
export const armWithName = (name) => run.arms.findIndex((arm) => arm.name === name);

export function outcomeOf({ success, stop }) {
  if (stop === "error") return { kind: "error", mark: "!", word: "error" };
  if (success === null) return { kind: "unscored", mark: "–", word: "no score" };
  return success === 1 ? { kind: "pass", mark: "✓", word: "pass" } : { kind: "fail", mark: "✗", word: "fail" };
}
