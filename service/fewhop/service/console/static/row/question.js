// What the form asks, and the requests that follow from it.
//
// A question is `{ table, id, at, rows }`: a row, a time as it was typed, and the rows that are being
// tried, each `{ table, cells }`.

import { same, state } from "../base/state.js";

export const emptyForm = () => ({
  /** Null for the task's table, whose rows alone are scored. */
  table: null,
  id: "",
  at: "",
  /** Whether the reader chose `at`. One that the service chose is for that id alone. */
  pinned: false,
  /** Each is `{ key, table, cells }`, where `cells` is a Map that lacks what is missing. */
  rows: [],
  /** The ids that the graph lacks and that the reader has said are new, each as `{ table, id }`. */
  newIds: [],
});

export const questionOf = ({ table, id, at, rows }) =>
  ({ table, id, at, rows: rows.map(({ table, cells }) => ({ table, cells: Object.fromEntries(cells) })) });

export const isStale = () => !same(questionOf(state.form), state.shown?.question);

/** The change that would make the question's rows real. */
export function asChange({ rows }) {
  const of = (name) => rows.filter(({ table }) => table === name).map(({ cells }) => cells);
  return { upsert_rows: Object.fromEntries(rows.map(({ table }) => [table, of(table)])) };
}

/** The body of a prediction. It writes nothing. */
export const asRequest = (question) =>
  ({ nodes: [question.id], at: question.at || null, assume: question.rows.length ? asChange(question) : null });

export const addressOf = ({ table, id, at }) => `#${new URLSearchParams({ ...(table && { table }), node: id, ...(at && { at }) })}`;
