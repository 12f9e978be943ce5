// What Store writes for tried rows, in words. See `answers/storing.js` for the functions of a writer.

import { $ } from "../base/dom.js";
import { counted, labelText, quoted, withValues } from "../base/format.js";
import { state } from "../base/state.js";
import { ask } from "./actions.js";
import { checked } from "./checks.js";
import { asChange, isStale, questionOf } from "./question.js";
import { columnsOf, tableOf, timeText } from "./tables.js";

/** Tells one state of one row from any other, and outlasts a reload. */
const fingerprint = ({ key, cells }) => JSON.stringify([key, ...cells]);

function rowLine({ table, cells }) {
  const columns = columnsOf(tableOf(state.release, table)).map(({ name }) => name);
  return `${table === state.release.task.name ? "A label" : "A row"} of ${table}${withValues(columns, cells)}.`;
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
  return {
    change: asChange(questionOf(form)),
    what: form.rows.length > 0 && counted(form.rows.length, "row"),
    lines: [...form.rows.map(rowLine), ...new Set(newIds), ...replaced],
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

function doubts({ rows }, around) {
  return [
    ...rows.filter(isEmpty).map(({ key, table }) =>
      ({ field: `row ${key}`, message: `This row of ${table} is empty. Fill it in, or remove it.`, consent: "Store it empty" })),
    ...around.replaced_labels.map((labels) =>
      ({ field: "store", message: `This changes the stored label of ${replacement(labels)}, with no undo.`, consent: "Replace the label" })),
  ];
}

/** The rows leave the form even if it has moved on, since a log would take them a second time. */
const stored = (source) => ask({ rows: state.form.rows.filter((row) => !source.includes(fingerprint(row))) });

export const writer = {
  plan,
  check: checked,
  doubts,
  stored,
  current: () => (isStale() ? undefined : state.shown.around),
  successor: () => $("tables").querySelector("button"),
};
