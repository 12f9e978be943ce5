// Names what the answers are about, and says when they no longer hold.
// On a phone it stays in sight, with the default student's answer.

import { $, fill, say } from "../base/dom.js";
import { state, watch } from "../base/state.js";
import { summary } from "./prediction.js";

function caveat({ shown, answers, graph, busy }, stale) {
  if (busy) return null;
  if (shown.unscored && !stale) return shown.around.graph_version < graph?.graph_version ? "The graph has changed since." : null;
  if (stale || !answers.size) return "Out of date: this is not what the form shows.";
  if ([...answers.values()].some(({ error }) => error)) return "A model did not answer.";
  const version = Math.min(...[...answers.values()].map(({ now }) => now?.graph_version));
  return version < graph?.graph_version ? `Scored at graph version ${version}. The graph has changed since.` : null;
}

/** `title(question)` names a question, and `isStale()` says whether the form has left the one shown. */
export function watchHeadline({ title, isStale, scoreAgain }) {
  $("again").onclick = scoreAgain;
  watch(["form", "shown", "answers", "graph", "busy"], ({ shown, answers, busy }) => {
    $("headline").hidden = !shown;
    if (!shown) return;
    const [stale, [[model, { now } = {}] = []]] = [isStale(), answers];
    const note = caveat(state, stale);
    document.body.classList.toggle("stale", stale);
    fill($("asked"), title(shown.question));
    fill($("brief"), now && summary(model, now));
    say($("caveat"), busy ? "Working…" : note);
    fill($("again"), shown.unscored ? "Show again" : "Score again");
    $("again").hidden = !note;
  });
}
