// The edges that are being tried, and some more to try.

import { swatch } from "../base/colors.js";
import { $, button, html, name, onSubmit, refill } from "../base/dom.js";
import { counted, labelText } from "../base/format.js";
import { update, watch } from "../base/state.js";
import { tryEdge, undoEdge } from "./actions.js";
import { isDescribed, questionOf } from "./question.js";

const MOST_TO_REMOVE = 6;

onSubmit($("link"), async (button) => {
  const typed = $("edge-id").value;
  if (!typed.trim()) return update({ problem: { field: "edge-id", message: "Give the id at the edge’s other end." } });
  if ((await tryEdge(button.value, typed.trim())) && $("edge-id").value === typed) $("edge-id").value = "";
});

function showChips(group, lead, chips) {
  const focused = [...group.children].indexOf(document.activeElement);
  refill(group, [chips.length > 0 && html("span", { class: "note" }, lead), chips], () => group.children[focused] ?? $("edge-id"));
}

watch(["shown"], ({ shown }) => {
  const { strangers, nodes, assumed, removed } = shown.around;
  showChips($("strangers"), "Add one to a random node", strangers.map(({ id, label }) =>
    button({ title: id }, () => tryEdge("added", id), "+", swatch(label), name(Array.isArray(label) ? id : labelText(label)))));
  const neighbors = nodes.filter(({ id, parent }) => parent === 0 && !assumed.includes(id) && !removed.includes(id));
  showChips($("neighbors"), "Remove one", neighbors.slice(0, MOST_TO_REMOVE).map(({ id, label }) =>
    button({ "aria-label": `Remove the edge to ${id}` }, () => tryEdge("removed", id), "−", swatch(label), name(id))));
});

watch(["form", "shown"], ({ form, shown }) => {
  const question = questionOf(form);
  const elsewhere = question.subject.id !== shown?.question.subject.id;
  $("strangers").hidden = $("neighbors").hidden = elsewhere;
  $("unlink").hidden = form.described; // whose edges are all in the form
  const edge = (kind) => (id) => html("li", { class: kind },
    name(id), html("span", { class: "note" }, kind), button({ "aria-label": `Undo ${id}` }, () => undoEdge(id), "Undo"));
  refill($("tried"), [question.added.map(edge("added")), question.removed.map(edge("removed"))], () => $("edge-id"));
});

/** The question's node, and how it differs from the graph's. */
export function title({ subject, added, removed }) {
  const parts = [
    isDescribed(subject) && "not stored",
    added.length && `${counted(added.length, "edge")} added`,
    removed.length && `${counted(removed.length, "edge")} removed`,
  ];
  return [name(subject.id), html("span", { class: "note" }, parts.filter(Boolean).join(", "))];
}
