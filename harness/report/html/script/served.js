// Runs on the other pages of `harness view`: the list of runs, and the questions to label.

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
