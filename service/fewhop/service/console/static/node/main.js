// The console for a graph of nodes: its views, its address, and its first question.

import { watchHeadline } from "../answers/headline.js";
import { watchStore } from "../answers/storing.js";
import { keepDraft } from "../base/draft.js";
import { state, update, watch } from "../base/state.js";
import { watchNeighborhood } from "../graph/drawing.js";
import { ask, open, openRandom } from "./actions.js";
import "./columns.js";
import "./form.js";
import { emptyForm, isDescribed, isStale } from "./question.js";
import "./stored.js";
import { title } from "./whatif.js";
import { writer } from "./writer.js";

const NEW_NODE = "#new";
const draft = keepDraft("node-form");

const linkedId = () => new URLSearchParams(location.hash.slice(1)).get("node");

watchHeadline({ title, isStale, scoreAgain: () => ask() });
watchNeighborhood(open);
watchStore(writer);

watch(["shown"], ({ shown: { question: { subject } } }) => {
  if (isDescribed(subject) ? location.hash === NEW_NODE : subject.id === linkedId()) return;
  const address = isDescribed(subject) ? NEW_NODE : `#${new URLSearchParams({ node: subject.id })}`;
  history[location.hash ? "pushState" : "replaceState"](null, "", address);
});

function openLinked() {
  if (location.hash === NEW_NODE) return ask({ described: true });
  return linkedId() && open(linkedId());
}

addEventListener("hashchange", () => state.release && openLinked());

// After a reload or a promotion, what the form shows is put to the models.
let followsLink = !draft.resumes;
watch(["release"], ({ form }) => {
  const isOpened = followsLink && openLinked();
  followsLink = false;
  if (isOpened) return;
  if (form.described || form.storedId) ask();
  else openRandom();
});

update({ form: { ...emptyForm(), ...draft.form } });
