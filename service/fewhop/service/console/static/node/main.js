// The console for a graph of nodes: its views, its address, and its first question.

import { watchHeadline } from "../answers/headline.js";
import { state, update, watch } from "../base/state.js";
import { watchNeighborhood } from "../graph/drawing.js";
import { ask, open, openRandom } from "./actions.js";
import "./columns.js";
import "./form.js";
import { emptyForm, isDescribed, isStale } from "./question.js";
import "./stored.js";
import { title } from "./whatif.js";

const linkedId = () => new URLSearchParams(location.hash.slice(1)).get("node");

watchHeadline({ title, isStale, scoreAgain: () => ask() });
watchNeighborhood(open);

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
