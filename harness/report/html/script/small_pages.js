// Runs on the pages that have no results: the list of runs, a question to label, and the coverage of a prompt.

import { copyCommand } from "./dom.js";
import { followTheRun } from "./live.js";

addEventListener("click", (event) => event.target.matches("button.copy") && copyCommand(event.target));
addEventListener("keydown", (event) => {
  // A key that is held down would answer questions that nobody has read.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  [...document.querySelectorAll("button[data-key]")].find((each) => each.dataset.key === event.key)?.click();
});
followTheRun(() => {});
document.body.dataset.ready = "true";
