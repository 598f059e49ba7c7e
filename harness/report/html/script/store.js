// The episodes, as payload.py packed them.

const KEPT_BLOCKS = 8;
const run = {};
const unpackedBlocks = new Map();

async function unpack(id) {
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

async function loadIndex() {
  Object.assign(run, await unpack("index"));
  const names = (joined) => joined.split(";").filter(Boolean);
  run.episodes = run.episodes.map(([arm, scenario, trial, stop, success, harms, calls, faults, unanswered, cause], place) => (
    { place, arm, scenario, trial, stop, success, calls, unanswered, cause, harms: names(harms), faults: names(faults) }
  ));
}

function blockAt(place) {
  if (!unpackedBlocks.has(place)) unpackedBlocks.set(place, unpack(`block-${place}`));
  if (unpackedBlocks.size > KEPT_BLOCKS) unpackedBlocks.delete(unpackedBlocks.keys().next().value);
  return unpackedBlocks.get(place);
}

/** Each with its place among all the tips. A run of the first release knows only their names. */
function tipsOf(episode, { tips = [] }) {
  const pool = (run.pools[episode.place] ?? []).map((place) => ({ ...run.tips[place], place }));
  return tips.map((id) => pool.find((tip) => tip.id === id) ?? { id });
}

async function transcriptOf(episode) {
  const { texts, transcripts } = await blockAt(Math.floor(episode.place / run.block));
  const transcript = transcripts[episode.place % run.block];
  return { ...transcript, tips: tipsOf(episode, transcript), texts };
}

// A link names an episode by what it is, so that it still works once the report is rebuilt.
const idOf = (episode) => `${run.arms[episode.arm].name}|${run.scenarios[episode.scenario]}|${episode.trial}`;
const episodeWithId = (id) => id && run.episodes.find((episode) => idOf(episode) === id);

const stopLabel = (episode) => el(`span.stop.${episode.stop}`, null, el("i.swatch"), run.stops[episode.stop]);
const successLabel = ({ success }) => (success === null ? "–" : success ? tag("✓ success", "good") : tag("✗ failure"));
const harmTags = (harms = []) => harms.map((harm) => tag(`harm: ${harm}`, "bad"));
const faultTags = (faults = []) => faults.map((fault) => tag(fault.replaceAll("_", " ")));
