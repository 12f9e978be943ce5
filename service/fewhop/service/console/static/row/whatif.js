// The rows that are being tried. Each is a small form, so all that Store would write is in sight.

import { edit, freshId } from "../answers/actions.js";
import { $, button, fill, html, name, onSubmit, refill, say } from "../base/dom.js";
import { field, fieldOf } from "../base/fields.js";
import { count } from "../base/format.js";
import { same, state, watch } from "../base/state.js";
import { addRow, ask, moveTo, removeRow } from "./actions.js";
import { setCell } from "./cells.js";
import { isStale } from "./question.js";
import { cellsOf, columnsOf, columnsLinkingTo, newColumnsOf, tableOf, tablesOf, timeText } from "./tables.js";

const MOST_IN_SIGHT = 12;
/** The keys of the rows that have controls, which need no new ones as they are typed in. */
let drawn = [];

const firstChip = () => $("tables").querySelector("button");

onSubmit($("rows"), () => ask());

/** At its first empty control. */
export function focusNewRow() {
  const controls = [...$("tried-rows").lastChild.querySelectorAll("input, select, textarea")];
  (controls.find((control) => !control.value || control.selectedIndex === 0) ?? controls[0]).focus();
}

function add(table) {
  const { form, release, shown } = state;
  const asked = form.table ?? release.task.table;
  const taken = table.name === asked && shown?.question.id === form.id && shown.around.lanes[0].rows.length > 0;
  // A new row of the table on screen is the one to ask about, unless others are being tried on this one.
  if (taken && !form.rows.length && !table.id_parts.length) edit({ id: freshId() });
  addRow(table.name, taken && form.rows.length ? [] : [[columnsLinkingTo(asked, table)[0], state.form.id]]);
  focusNewRow();
}

watch(["release"], ({ release }) => {
  // First the tables that link to the row. One of nothing but ids has no row worth adding.
  const rank = (table) => (table.name === release.task.table ? 2 : table.name === release.task.name ? 1 : columnsLinkingTo(release.task.table, table).length ? 0 : 3);
  const tables = tablesOf(release).filter((table) => columnsOf(table).length > 1).sort((a, b) => rank(a) - rank(b));
  fill($("tables"), tables.map((table) => button({ "aria-label": `Add a row to ${table.name}` }, () => add(table), "+", name(table.name))));
});

/** A stored row keeps its id, and one that is to be removed has nothing to edit. */
function editableColumns({ table, stored, removes }) {
  const found = tableOf(state.release, table);
  return removes ? [] : newColumnsOf(found).filter(({ name }) => !stored || ![found.id, ...found.id_parts].includes(name));
}

function controls(row) {
  const { key, table, cells, stored, removes } = row;
  const [found, columns] = [tableOf(state.release, table), editableColumns(row)];
  const kind = removes ? "Removed" : stored ? "Changed" : "New";
  const title = stored ? [`${removes ? "Remove" : "Change"}\u00a0`, name(found.id ? cells.get(found.id) : `from ${table}`)] : name(table);
  const control = (column) => field(column, cells.get(column.name) ?? null, (value) => setCell(key, column.name, value), key);
  const folded = columns.filter(({ name }, place) => place >= MOST_IN_SIGHT && !cells.has(name));
  return html("div", { class: "tried", role: "group", "aria-label": `${kind} row of ${table}`, "data-field": `row ${key}` },
    html("div", { class: "heading" }, html("h3", {}, title), button({}, () => removeRow(key), stored ? "Undo" : "Remove")),
    removes && html("p", { class: "cells" }, cellsOf(found, Object.fromEntries(cells), [found.id], state.form.at)),
    columns.filter((column) => !folded.includes(column)).map(control),
    folded.length > 0 && html("details", {}, html("summary", {}, `${count(folded.length)} more columns`), folded.map(control)));
}

/** An id may change without being typed, when the row that it names is given another. */
function showIds(row) {
  const { key, cells } = row;
  for (const { name } of editableColumns(row).filter(({ kind }) => kind === "id")) {
    const control = $("tried-rows").querySelector(`[data-field="${CSS.escape(fieldOf(name, key))}"]`);
    const id = cells.get(name) ?? "";
    if (control.value.trim() !== id) control.value = id;
  }
}

watch(["form"], ({ form: { rows } }) => {
  const keys = rows.map(({ key }) => key);
  if (!same(keys, drawn)) refill($("tried-rows"), rows.map(controls), firstChip);
  drawn = keys;
  rows.forEach(showIds);
  $("rows").hidden = !rows.length;
});

function unreadText({ table, known_from: known }) {
  const { task } = state.release;
  const from = `is known only from ${timeText(known)}`;
  if (table !== task.name) return `A row of ${table} ${from}, so the answers leave it out. `;
  const why = task.known ? `at its ${task.known} and after its ${task.time}` : `only some time after its ${task.time}`;
  return `A label counts ${why}. This one ${from}, so the answers leave it out. `;
}

watch(["form", "shown"], ({ shown }) => {
  const unread = isStale() ? [] : shown.around.unread;
  const latest = unread.map(({ known_from: known }) => timeText(known)).sort().at(-1);
  say($("unread"), [...new Set(unread.map(unreadText))], latest && button({}, () => moveTo(latest), "Answer as of then"));
});
