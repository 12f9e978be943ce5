// Edits the cells of the rows that are being tried. When a new row's id changes, what links to it follows.

import { edit } from "../answers/actions.js";
import { state } from "../base/state.js";
import { tableOf } from "./tables.js";

/**
 * The row whose id is being typed, and what held that id when the typing began: `{ key, links, isAsked }`.
 * Key by key, an id may pass through another row's, whose links must not follow it.
 */
let renaming = null;

function withCell(rows, { key, column }, value) {
  return rows.map((row) => {
    if (row.key !== key) return row;
    const cells = new Map(row.cells);
    if (value === null) cells.delete(column);
    else cells.set(column, value);
    return { ...row, cells };
  });
}

function followersOf({ key, table }, id) {
  const { form, release } = state;
  const links = form.rows.filter(({ removes }) => !removes).flatMap((row) => Object.entries(tableOf(release, row.table).links)
    .filter(([column, parent]) => parent === table && id !== undefined && row.cells.get(column) === id)
    .map(([column]) => ({ key: row.key, column })));
  return { key, links, isAsked: (form.table ?? release.task.table) === table && form.id === id };
}

function rename(row, column, id) {
  const { form } = state;
  const before = row.cells.get(column);
  if (renaming?.key !== row.key) renaming = followersOf(row, before);
  const rows = [{ key: row.key, column }, ...renaming.links].reduce((rows, cell) => withCell(rows, cell, id), form.rows);
  edit({ rows, ...(renaming.isAsked && form.id === (before ?? "") && { id: id ?? "" }) });
}

export function setCell(key, column, value) {
  const row = state.form.rows.find((each) => each.key === key);
  if (column === tableOf(state.release, row.table).id) return rename(row, column, value);
  renaming = null;
  edit({ rows: withCell(state.form.rows, { key, column }, value) });
}

// The next keystroke in an id then begins another renaming.
document.addEventListener("focusin", () => (renaming = null));
