// The console for a graph of nodes: its views, its address, and its first question.

import "./answers/cards.js";
import { watchHeadline } from "./answers/headline.js";
import { watchProblem } from "./base/problem.js";
import { state, update, watch } from "./base/state.js";
import { watchNeighborhood } from "./graph/drawing.js";
import { ask, open, openRandom } from "./node/actions.js";
import "./node/columns.js";
import "./node/form.js";
import { emptyForm, isDescribed, isStale } from "./node/question.js";
import "./node/stored.js";
import { title } from "./node/whatif.js";
import "./release/facts.js";
import { follow } from "./release/follow.js";
import "./release/scores.js";

const linkedId = () => new URLSearchParams(location.hash.slice(1)).get("node");

watchHeadline({ title, isStale, scoreAgain: () => ask() });
watchNeighborhood(open);
watchProblem();

watch(["shown"], ({ shown }) => {
  const subject = shown.question.subject;
  if (isDescribed(subject) || subject.id === linkedId()) return;
  history[linkedId() ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams({ node: subject.id })}`);
});

addEventListener("hashchange", () => state.release && linkedId() && open(linkedId()));

// After a promotion, what the form shows is put to the new models.
watch(["release"], ({ form }) => {
  if (form.described || form.storedId) ask();
  else if (linkedId()) open(linkedId());
  else openRandom();
});

update({ form: emptyForm() });
follow();
