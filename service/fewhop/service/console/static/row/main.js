// The console for linked tables: its views, its address, and its first question.

import { watchHeadline } from "../answers/headline.js";
import { html, name } from "../base/dom.js";
import { counted } from "../base/format.js";
import { state, update, watch } from "../base/state.js";
import { ask, open, openRandom } from "./actions.js";
import "./chart.js";
import "./form.js";
import "./list.js";
import { addressOf, emptyForm, isStale } from "./question.js";
import "./whatif.js";

/** Browsers limit how often a page may change its address, and a drag would pass that. */
const SETTLE_MS = 400;
let settling;

function title({ id, at, rows }) {
  const parts = [at && `as of ${at}`, rows.length && `with ${counted(rows.length, "row")} not stored`];
  return [name(id), html("span", { class: "note" }, parts.filter(Boolean).join(", "))];
}

watchHeadline({ title, isStale, scoreAgain: () => ask() });

function linked() {
  const given = new URLSearchParams(location.hash.slice(1));
  return { id: given.get("node"), at: given.get("at") ?? "" };
}

function openLinked() {
  clearTimeout(settling);
  const { id, at } = linked();
  return id && open(id, at);
}

watch(["shown"], ({ shown: { question: { id, at } } }) => {
  clearTimeout(settling);
  if (linked().id && linked().id !== id) history.pushState(null, "", addressOf(id, at));
  else settling = setTimeout(() => history.replaceState(null, "", addressOf(id, at)), SETTLE_MS);
});

addEventListener("hashchange", () => state.release && openLinked());

// After a promotion, what the form shows is put to the new models.
watch(["release"], ({ form }) => (form.id ? ask() : openLinked() || openRandom()));

update({ form: emptyForm() });
