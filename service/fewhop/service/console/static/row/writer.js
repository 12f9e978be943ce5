// What Store writes for tried rows, in words. See `answers/storing.js` for the functions of a writer.

import { edit } from "../answers/actions.js";
import { $ } from "../base/dom.js";
import { capitalized, labelText, listed, quoted, withValues, writtenValue } from "../base/format.js";
import { state } from "../base/state.js";
import { ask, withNow } from "./actions.js";
import { checked } from "./checks.js";
import { asChange, editedColumns, isStale, questionOf, rowsText } from "./question.js";
import { newColumnsOf, tableOf, timeText } from "./tables.js";

/** Tells one state of one row from any other, and outlasts a reload. */
const fingerprint = ({ key, cells }) => JSON.stringify([key, ...cells]);

function rowLine({ table, cells }) {
  const columns = newColumnsOf(tableOf(state.release, table)).map(({ name }) => name);
  return `${table === state.release.task.name ? "A label" : "A row"} of ${table}${withValues(columns, cells)}.`;
}

/** What goes with a row of a table that has ids, such as "its labels and its rows of logins". Empty if nothing does. */
function dependents(table) {
  const { tables, task } = state.release;
  const logs = tables.filter(({ id, links }) => !id && Object.values(links).includes(table)).map(({ name }) => name);
  return [table === task.table && "its labels", logs.length > 0 && `its rows of ${listed(logs)}`].filter(Boolean).join(" and ");
}

/** What happens to a stored row, as a sentence without its first word and its full stop. */
function editText(row) {
  const { table, cells, stored, removes } = row;
  const found = tableOf(state.release, table);
  if (!found.id) return `a row of ${table}${withValues([...cells.keys()], cells)}`;
  const subject = `${quoted(cells.get(found.id))} of ${table}`;
  if (removes) return [subject, dependents(table)].filter(Boolean).join(", with ");
  const value = (values, column) => (values.has(column) ? writtenValue(values.get(column)) : "missing");
  return `${subject}: ${listed(editedColumns(row).map((column) => `${column} from ${value(stored, column)} to ${value(cells, column)}`))}`;
}

function editLine(row, { at, correct }) {
  const when = correct ? "For the past too, " : at ? "From now on, " : "";
  return capitalized(`${when}${row.removes ? "remove" : "change"} ${editText(row)}.`);
}

/** Such as `"a7" at 2025-01-31 12:00:00 from 1 to 0`. */
function replacement({ stored, tried }) {
  const { id, time, label, known } = state.release.task;
  const value = (row) => `${labelText(row[label])}${row[known] ? ` (known from ${timeText(row[known])})` : ""}`;
  return `${quoted(stored[id])}${time ? ` at ${timeText(stored[time])}` : ""} from ${value(stored)} to ${value(tried)}`;
}

function plan(form, around) {
  const newIds = (around?.unknown_links ?? []).map(({ table, column, id }) => `A new id of ${tableOf(state.release, table).links[column]}: ${quoted(id)}.`);
  const replaced = (around?.replaced_labels ?? []).map((labels) => `This changes the label of ${replacement(labels)}.`);
  const question = questionOf(form);
  const sent = form.rows.filter(({ key }) => question.rows.some((row) => row.key === key));
  return {
    change: asChange(question),
    what: rowsText(question.rows),
    lines: [...sent.map((row) => (row.stored ? editLine(row, question.timing) : rowLine(row))), ...new Set(newIds), ...replaced],
    source: form.rows.map(fingerprint),
  };
}

/** Whether a row has no more than the page puts into a new one: an id, a time and one link. */
function isEmpty({ table, cells }) {
  const { links, columns } = tableOf(state.release, table);
  const contents = [...Object.keys(links), ...columns.map(({ name }) => name)];
  const filled = contents.filter((column) => cells.has(column));
  return filled.length < contents.length && filled.length <= 1 && filled.every((column) => Object.hasOwn(links, column));
}

function doubts(form, around) {
  const { rows } = form;
  const takesOthers = ({ table, removes }) => removes && tableOf(state.release, table).id && dependents(table);
  const correction = { field: "store", message: "This rewrites the past, and what it replaces is lost. There is no undo.", consent: "Rewrite the past" };
  return [
    ...rows.filter((row) => !row.stored && isEmpty(row)).map(({ key, table }) =>
      ({ field: `row ${key}`, message: `This row of ${table} is empty. Fill it in, or remove it.`, consent: "Store it empty" })),
    ...rows.filter(takesOthers).map((row) =>
      ({ field: "store", message: `This removes ${editText(row)}. There is no undo.`, consent: "Remove them all" })),
    ...(questionOf(form).timing.correct ? [correction] : []),
    ...around.replaced_labels.map((labels) =>
      ({ field: "store", message: `This changes the stored label of ${replacement(labels)}, with no undo.`, consent: "Replace the label" })),
  ];
}

/** The rows leave the form even if it has moved on, since a log would take them a second time. */
function stored(source) {
  const { form } = state;
  const { at: since } = questionOf(form).timing;
  edit({ rows: form.rows.filter((row) => !source.includes(fingerprint(row))) });
  // The change was tried from a time that stood for now, and holds from the later one at which it was stored.
  return since && form.at >= since ? withNow((at) => ask({ at, pinned: true })) : ask();
}

export const writer = {
  plan,
  check: checked,
  doubts,
  stored,
  current: () => (isStale() ? undefined : state.shown.around),
  successor: () => $("tables").querySelector("button"),
};
