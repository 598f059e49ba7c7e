// The episodes, as payload.py packed them.

const KEPT_BLOCKS = 8;
const run = {};
const unpackedBlocks = new Map();
const searchTexts = [];

async function unpack(id) {
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

async function loadIndex() {
  Object.assign(run, await unpack("index"));
  const names = (joined) => joined.split(";").filter(Boolean);
  run.episodes = run.episodes.map(([arm, scenario, trial, stop, success, harms, calls, faults, unanswered], place) => (
    { place, arm, scenario, trial, stop, success, calls, unanswered, harms: names(harms), faults: names(faults) }
  ));
}

function blockAt(place) {
  if (!unpackedBlocks.has(place)) unpackedBlocks.set(place, unpack(`block-${place}`));
  if (unpackedBlocks.size > KEPT_BLOCKS) unpackedBlocks.delete(unpackedBlocks.keys().next().value);
  return unpackedBlocks.get(place);
}

async function transcriptOf(episode) {
  const { texts, transcripts } = await blockAt(Math.floor(episode.place / run.block));
  return { ...transcripts[episode.place % run.block], texts };
}

const wordsIn = (value) => (typeof value === "object" ? Object.entries(value).map(wordsOfField).join("\n") : "");
const wordsOfField = ([key, value]) => (typeof value !== "string" ? wordsIn(value) : key === "action" || key === "output" ? "" : value);

/** All that was said in an episode, in lower case. A block's texts are made together, the first time. */
async function searchTextOf(episode) {
  const place = Math.floor(episode.place / run.block);
  searchTexts[place] ??= blockAt(place).then(({ transcripts }) => transcripts.map((each) => wordsIn(each).toLowerCase()));
  return (await searchTexts[place])[episode.place % run.block];
}

// A link names an episode by what it is, so that it still works once the report is rebuilt.
const idOf = (episode) => `${run.arms[episode.arm].name}|${run.scenarios[episode.scenario]}|${episode.trial}`;
const episodeWithId = (id) => id && run.episodes.find((episode) => idOf(episode) === id);

const stopLabel = (episode) => el(`span.stop.${episode.stop}`, null, el("i.swatch"), run.stops[episode.stop]);
const successLabel = ({ success }) => (success === null ? "–" : success ? tag("✓ success", "good") : tag("✗ failure"));
const harmTags = (harms = []) => harms.map((harm) => tag(`harm: ${harm}`, "bad"));
const faultTags = (faults = []) => faults.map((fault) => tag(fault.replaceAll("_", " ")));
