// The rows that are being tried. Each is a small form, so all that Store would write is in sight.

import { edit, freshId, watchStore } from "../answers/actions.js";
import { $, button, fill, html, name, onSubmit, refill, say } from "../base/dom.js";
import { field } from "../base/fields.js";
import { count, counted } from "../base/format.js";
import { same, state, watch } from "../base/state.js";
import { addRow, ask, removeRow, setCell, store } from "./actions.js";
import { isStale } from "./question.js";
import { columnsOf, namingSubject, tableOf, tablesOf } from "./tables.js";

const MOST_IN_SIGHT = 12;
/** The keys of the rows that have controls, which need no new ones as they are typed in. */
let drawn = [];

const firstChip = () => $("tables").querySelector("button");

onSubmit($("rows"), () => ask());

function add(table) {
  const { form, release, shown } = state;
  const taken = table.name === release.task.table && shown?.question.id === form.id && shown.around.lanes[0].rows.length > 0;
  // A new row of the task's own table is the one to ask about, unless others are being tried on this one.
  if (taken && !form.rows.length) edit({ id: freshId() });
  addRow(table.name, taken && form.rows.length ? [] : [[namingSubject(release, table)[0], state.form.id]]);
  const controls = [...$("tried-rows").lastChild.querySelectorAll("input, select, textarea")];
  (controls.find((control) => !control.value || control.selectedIndex === 0) ?? controls[0]).focus();
}

watch(["release"], ({ release }) => {
  // First the tables that link to the row. One of nothing but ids has no row worth adding.
  const rank = (table) => (table.name === release.task.table ? 2 : table.name === release.task.name ? 1 : namingSubject(release, table).length ? 0 : 3);
  const tables = tablesOf(release).filter((table) => columnsOf(table).length > 1).sort((a, b) => rank(a) - rank(b));
  fill($("tables"), tables.map((table) => button({ "aria-label": `Add a row to ${table.name}` }, () => add(table), "+", name(table.name))));
});

function controls({ key, table, cells }) {
  const columns = columnsOf(tableOf(state.release, table));
  const control = (column) => field(column, cells.get(column.name) ?? null, (value) => setCell(key, column.name, value), key);
  const folded = columns.filter(({ name }, place) => place >= MOST_IN_SIGHT && !cells.has(name));
  return html("div", { class: "tried", role: "group", "aria-label": `New row of ${table}`, "data-field": `row ${key}` },
    html("div", { class: "heading" }, html("h3", {}, name(table)), button({}, () => removeRow(key), "Remove")),
    columns.filter((column) => !folded.includes(column)).map(control),
    folded.length > 0 && html("details", {}, html("summary", {}, `${count(folded.length)} more columns`), folded.map(control)));
}

watch(["form"], ({ form: { rows } }) => {
  const keys = rows.map(({ key }) => key);
  if (!same(keys, drawn)) refill($("tried-rows"), rows.map(controls), firstChip);
  drawn = keys;
  $("rows").hidden = !rows.length;
});

watch(["form", "shown"], ({ shown }) => {
  const unread = !isStale() && shown.around.unread;
  say($("unread"), unread > 0 && `The answers leave out ${counted(unread, "row")} known only after ${shown.question.at}.`);
});

watchStore(store, ({ rows }) => ({
  what: rows.length > 0 && counted(rows.length, "row"),
  note: rows.length ? "Nothing is written until you store it." : "Trying a row writes nothing.",
}), firstChip);
