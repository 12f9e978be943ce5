// Changes to stored rows: the buttons for the row on screen, and the choice of when such changes hold.

import { $, button, refill, say } from "../base/dom.js";
import { state, watch } from "../base/state.js";
import { ask, isInForm, moveTo, takeRow } from "./actions.js";
import { isStale } from "./question.js";
import { columnsOf, tableOf } from "./tables.js";

async function take(table, values, removes) {
  if (!(await takeRow(table, values, removes))) return;
  const card = $("tried-rows").lastChild;
  (card.querySelector("input, select, textarea") ?? card.querySelector("button")).focus();
  if (removes) ask();
}

/**
 * The buttons that change and remove the row of one of a lane's events. `caption(verb)` gives the text
 * of each, and `description(verb)` its name for a screen reader, if that is another.
 * A log's row has no id by which to change it, and a label is changed by trying another.
 */
export function editButtons(table, { values, latest, removed, tried }, caption, description) {
  const row = latest ?? values;
  if (removed || tried || table.name === state.release.task.name || isInForm(table, row)) return [];
  const verbs = table.id && columnsOf(table).length > 1 ? ["Change", "Remove"] : ["Remove"];
  return verbs.map((verb) => button({ "aria-label": description?.(verb) }, () => take(table, row, verb === "Remove"), caption(verb)));
}

watch(["form", "shown"], ({ release, shown }) => {
  const [{ table, rows: [own] = [] } = {}] = shown?.around.lanes ?? [];
  const buttons = own && editButtons(tableOf(release, table), own, (verb) => `${verb} this row`);
  refill($("own"), buttons, () => $("tables").querySelector("button"));
});

$("from-now").onchange = () => ask({ correct: false });
$("correct").onchange = () => ask({ correct: true });

watch(["form", "shown"], ({ release, form, shown }) => {
  $("holds").hidden = !release?.task.time || !form.rows.some(({ stored }) => stored);
  $(form.correct ? "correct" : "from-now").checked = true;
  say($("holds-note"), form.correct
    ? "For a mistake. Earlier answers change, and so does what the next release learns."
    : "The past stays as it was, and so do earlier answers.");
  const since = !isStale() && shown.question.timing.at;
  const isUnread = since && since > shown.question.at;
  say($("not-yet"), isUnread && ["These answers are as of an earlier time, so they leave the change out. ",
    button({}, () => moveTo(since), "Answer as of now")]);
});
