// Finds and draws what differs between two texts, by lines or by words.

import { el } from "./dom.js";

const MOST_CELLS = 4e6;

/** Returns the items marked " ", "-" or "+", by their longest common subsequence. */
export function differences(before, after) {
  const marked = (mark, items) => items.map((item) => [mark, item]);
  if (before.length * after.length > MOST_CELLS) {
    const [old, now] = [new Set(before), new Set(after)];
    return [...marked("-", before.filter((item) => !now.has(item))), ...after.map((item) => [old.has(item) ? " " : "+", item])];
  }
  const common = Array.from({ length: before.length + 1 }, () => new Uint32Array(after.length + 1));
  for (let i = before.length - 1; i >= 0; i--) {
    for (let j = after.length - 1; j >= 0; j--) {
      common[i][j] = before[i] === after[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const found = [];
  let [i, j] = [0, 0];
  while (i < before.length && j < after.length) {
    const mark = before[i] === after[j] ? " " : common[i + 1][j] >= common[i][j + 1] ? "-" : "+";
    found.push([mark, mark === "+" ? after[j] : before[i]]);
    i += mark !== "+";
    j += mark !== "-";
  }
  return [...found, ...marked("-", before.slice(i)), ...marked("+", after.slice(j))];
}

/** Returns the text, with the words marked that the other lacks. With no other, it stays as it is. */
export function withNewWords(text, other) {
  if (other === undefined || text === other) return text;
  const words = (whole) => whole.match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];
  const runs = [];
  for (const [mark, word] of differences(words(other), words(text)).filter(([each]) => each !== "-")) {
    if (runs.at(-1)?.[0] === mark) runs.at(-1)[1] += word;
    else runs.push([mark, word]);
  }
  return runs.map(([mark, part]) => (mark === "+" && part.trim() ? el("ins", null, part) : part));
}

export function drawLines(lines) {
  const kinds = { " ": "same", "-": "removed", "+": "added" };
  return el("pre.diff", null, lines.map(([mark, line]) => el(`span.${kinds[mark]}`, null, `${mark} ${line}`)));
}
