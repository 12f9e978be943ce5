// The row's peers, each with its label and how it is linked.

import { swatch } from "../base/colors.js";
import { $, button, fill, html, name, refill } from "../base/dom.js";
import { counted, labelText } from "../base/format.js";
import { state, watch } from "../base/state.js";
import { addRow } from "./actions.js";
import { timeButton } from "./list.js";
import { focusNewRow } from "./whatif.js";
import { rowLink, tieText } from "./tables.js";

const MOST_TIES = 3;

function tryLabel(id) {
  addRow(state.release.task.name, [[state.release.task.id, id]]);
  focusNewRow();
}

function item({ id, label, ties }) {
  const { release: { task }, shown: { question } } = state;
  const tie = (each) => html("span", { class: "tie" },
    html("span", {}, tieText(each, question.at)), question.at && each.time && timeButton(each.time));
  return html("li", {},
    html("span", { class: "who" },
      rowLink(task.table, id, question.at),
      label !== null && html("span", { class: "label" }, swatch([label].flat()[0]), name(`${task.label} = ${labelText(label)}`))),
    html("span", { class: "ties" },
      ties.slice(0, MOST_TIES).map(tie),
      ties.length > MOST_TIES && html("span", { class: "note" }, `and ${counted(ties.length - MOST_TIES, "other link")}`)),
    !task.derived && button({ "aria-label": `Try a label for ${id}` }, () => tryLabel(id), "Try a label"));
}

watch(["shown"], ({ release: { task }, shown: { question, around: { peers } } }) => {
  const labelled = peers.filter(({ label }) => label !== null).length;
  $("peers").hidden = false;
  fill($("peers-title"), question.table ? ["Linked\u00a0", name(task.table)] : "Peers");
  fill($("peers-note"), peers.length ? `${peers.length} found through the latest rows${task.derived ? "" : `, ${labelled} with a known label`}.` : "None is known.");
  refill($("peer-list"), peers.map(item), () => $("peer-list"));
});
