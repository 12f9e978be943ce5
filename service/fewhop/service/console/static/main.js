// The console. Its form and its drawing are in node/ for a plain graph, and in row/ for linked tables.

import "./answers/cards.js";
import { watchProblem } from "./base/problem.js";
import "./release/facts.js";
import { follow } from "./release/follow.js";
import "./release/scores.js";
import "./release/tasks.js";

follow(async ({ tables }) => {
  const kind = tables ? "row" : "node";
  for (const part of document.querySelectorAll(`[data-only]:not([data-only=${kind}])`)) part.remove();
  await import(`./${kind}/main.js`);
  watchProblem();
});
