// What the form asks, and the requests that follow from it.
//
// A question is `{ table, id, at, rows, timing }`: a row, a time as it was typed, the rows that are being
// tried, as `sentRows` gives them, and what a request assumes about when stored rows change.

import { counted } from "../base/format.js";
import { same, state } from "../base/state.js";

export const emptyForm = () => ({
  /** Null for the task's table, whose rows alone are scored. */
  table: null,
  id: "",
  at: "",
  /** Whether the reader chose `at`. One that the service chose is for that id alone. */
  pinned: false,
  /**
   * Each is `{ key, table, cells }`, where `cells` is a Map that lacks what is missing. A stored row also has
   * `stored`, its cells as the graph has them, and `removes` if it is to go.
   */
  rows: [],
  /** Whether stored rows change for the past too. If not, they are tried from `since`, which stands for now. */
  correct: false,
  since: "",
  /** The ids that the graph lacks and that the reader has said are new, each as `{ table, id }`. */
  newIds: [],
});

/** The columns in which the form's copy of a stored row differs from it. */
export const editedColumns = ({ cells, stored }) =>
  [...new Set([...stored.keys(), ...cells.keys()])].filter((column) => !same(cells.get(column), stored.get(column)));

/**
 * The form's rows that would write anything, each as `{ key, table, kind, cells }`. The `kind` is "new", "changed" or
 * "removed". A changed row has only its id and what was edited, so that it undoes nobody else's change.
 */
export function sentRows(rows) {
  return rows.flatMap((row) => {
    const { key, table, cells, stored, removes } = row;
    if (!stored || removes) return [{ key, table, kind: stored ? "removed" : "new", cells: Object.fromEntries(cells) }];
    const sent = [idColumn(table), ...editedColumns(row)].map((column) => [column, cells.get(column) ?? null]);
    return sent.length > 1 ? [{ key, table, kind: "changed", cells: Object.fromEntries(sent) }] : [];
  });
}

const idColumn = (table) => state.release.tables.find(({ name }) => name === table).id;

/** Of rows as `sentRows` gives them, those that a change has under `part`, for one table. */
export const rowsUnder = (part, table, rows) =>
  rows.filter((row) => row.table === table && (row.kind === "removed") === (part === "remove_rows"));

export function questionOf({ table, id, at, rows, correct, since }) {
  const sent = sentRows(rows);
  const hasPast = Boolean(state.release.task.time) && sent.some(({ kind }) => kind !== "new");
  return { table, id, at, rows: sent, timing: !hasPast ? {} : correct ? { correct } : { at: since } };
}

export const isStale = () => !state.shown || !same(questionOf(state.form), state.shown.question);

/** The change that would make the question's rows real. The server gives it its time. */
export function asChange({ rows, timing: { correct } }) {
  const item = ({ table, kind, cells }) => (kind === "removed" && idColumn(table) ? cells[idColumn(table)] : cells);
  const parts = ["upsert_rows", "remove_rows"].map((part) =>
    [part, rows.map(({ table }) => [table, rowsUnder(part, table, rows).map(item)]).filter(([, items]) => items.length)]);
  const filled = parts.filter(([, tables]) => tables.length).map(([part, tables]) => [part, Object.fromEntries(tables)]);
  return { ...Object.fromEntries(filled), ...(correct && { correct }) };
}

/** The body of a prediction. It writes nothing. */
export const asRequest = (question) =>
  ({ nodes: [question.id], at: question.at || null, assume: question.rows.length ? { ...asChange(question), ...question.timing } : null });

/** Such as "2 rows and 1 change", for rows as `sentRows` gives them. It is empty if there are none. */
export function rowsText(rows) {
  const added = rows.filter(({ kind }) => kind === "new").length;
  return [added && counted(added, "row"), added < rows.length && counted(rows.length - added, "change")].filter(Boolean).join(" and ");
}

export const addressOf = ({ table, id, at }) => `#${new URLSearchParams({ ...(table && { table }), node: id, ...(at && { at }) })}`;
