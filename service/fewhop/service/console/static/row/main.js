// The console for linked tables: its views, its address, and its first question.

import { edit } from "../answers/actions.js";
import { watchHeadline } from "../answers/headline.js";
import { watchStore } from "../answers/storing.js";
import { html, name } from "../base/dom.js";
import { keepDraft } from "../base/draft.js";
import { state, update, watch } from "../base/state.js";
import { ask, open, openRandom } from "./actions.js";
import "./chart.js";
import "./edits.js";
import "./form.js";
import "./list.js";
import "./peers.js";
import { addressOf, emptyForm, isStale, rowsText } from "./question.js";
import { columnsOf, formTable, newColumnsOf, tableOf } from "./tables.js";
import "./whatif.js";
import { writer } from "./writer.js";

/** Browsers limit how often a page may change its address, and a drag would pass that. */
const SETTLE_MS = 400;
let settling;
const draft = keepDraft("row-form");

function title({ table, id, at, rows }) {
  const parts = [table && `a row of ${table}`, at && `as of ${at}`, rows.length && `with ${rowsText(rows)} not stored`];
  if (!state.shown.around.exists) parts.push("removed by then");
  return [name(id), html("span", { class: "note" }, parts.filter(Boolean).join(", "))];
}

watchHeadline({ title, isStale, scoreAgain: () => ask() });
watchStore(writer);

function linked(hash = location.hash) {
  const given = new URLSearchParams(hash.slice(1));
  return { table: formTable(given.get("table")), id: given.get("node"), at: given.get("at") ?? "" };
}

function openLinked(hash) {
  clearTimeout(settling);
  return linked(hash).id && open(linked(hash));
}

watch(["shown"], ({ shown: { question } }) => {
  clearTimeout(settling);
  const { table, id } = linked();
  if (id && (id !== question.id || table !== question.table)) history.pushState(null, "", addressOf(question));
  else settling = setTimeout(() => history.replaceState(null, "", addressOf(question)), SETTLE_MS);
});

// The event comes a moment after the change, and an answer may have rewritten the address meanwhile.
addEventListener("hashchange", ({ newURL }) => state.release && openLinked(new URL(newURL).hash));
// A link far down the page opens a row whose name and answers are at the top.
addEventListener("click", ({ target }) => target.closest("a[href^='#']") && scrollTo(0, 0));

/** Only what the release's tables have a control for, since the tab may have shown another graph before. */
function fittingRows(release, rows) {
  return rows.filter(({ table }) => tableOf(release, table)).map((row) => {
    const columns = (row.stored ? columnsOf : newColumnsOf)(tableOf(release, row.table)).map(({ name }) => name);
    const fitting = (cells) => new Map([...cells].filter(([column]) => columns.includes(column)));
    return { ...row, cells: fitting(row.cells), ...(row.stored && { stored: fitting(row.stored) }) };
  });
}

function start(release) {
  const { table = null, rows = [] } = draft.form ?? {};
  edit({ ...draft.form, table: tableOf(release, table) ? table : null, rows: fittingRows(release, rows) });
  if (!draft.resumes && openLinked()) return;
  if (state.form.id) ask();
  else openRandom();
}

// After a promotion, what the form shows is put to the new models.
let isStarted = false;
watch(["release"], ({ release }) => {
  if (isStarted) ask();
  else start(release);
  isStarted = true;
});

update({ form: emptyForm() });
