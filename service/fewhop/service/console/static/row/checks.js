// Whether the tables can take what the form shows, and which control is at fault if not.

import * as api from "../base/api.js";
import { fieldOf, isAbout } from "../base/fields.js";
import { capitalized, listed, quoted } from "../base/format.js";
import { problem } from "../base/problem.js";
import { state } from "../base/state.js";
import { ask } from "./actions.js";
import { setCell } from "./cells.js";
import { asRequest, questionOf, rowsUnder, sentRows } from "./question.js";
import { newColumnsOf, tableOf } from "./tables.js";

/** The row's timeline as the form would leave it. Throws a problem, and writes nothing. */
export async function checked(form) {
  if (!form.id) throw problem("node-id", "Give the row’s id.");
  const around = await api.timeline({ ...asRequest(questionOf(form)), table: form.table }).catch((error) => {
    throw located(error, form);
  });
  checkIds(around.taken_ids, sentRows(form.rows));
  for (const link of around.unknown_links) checkIsMeant(link, form);
  return around;
}

/** An upsert would merge a new row into one that has its id, and would bring back a row that has been removed. */
function checkIds(takenIds, rows) {
  const taken = new Map(takenIds.map(({ table, index, removed }) => [rowsUnder("upsert_rows", table, rows)[index], { removed }]));
  for (const row of rows) {
    const [{ id: column, id_parts: parts }, found] = [tableOf(state.release, row.table), taken.get(row)];
    if (row.kind === "changed" && (!found || found.removed)) throw problem(`row ${row.key}`, "This row is no longer stored.");
    if (row.kind !== "new" || !found) continue;
    const owner = found.removed ? "a removed row had" : "another row has";
    if (parts.length) throw problem(`row ${row.key}`, `These are the ${listed(parts)} that ${owner}. Choose others.`);
    throw problem(fieldOf(column, row.key), `Column ${quoted(column)} holds ${quoted(row.cells[column])}, which ${owner}. Choose a new id.`);
  }
}

/** The service takes a link to any id, so a mistyped one would be scored and stored as a new row. */
function checkIsMeant({ table, index, column, id }, { rows, newIds }) {
  const parent = tableOf(state.release, table).links[column];
  if (newIds.some((each) => each.table === parent && each.id === id)) return;
  const { key } = rowsUnder("upsert_rows", table, sentRows(rows))[index];
  const remedy = { text: "It is a new id", run: () => ask({ newIds: [...newIds, { table: parent, id }] }) };
  throw problem(fieldOf(column, key), `There is no ${quoted(id)} in ${parent}, and no row links to one. Check its spelling.`, remedy);
}

/** An unknown id that was typed over a new row's may be meant as that row's id. */
function offerToRename({ table, id, rows }) {
  const { name, id: column } = tableOf(state.release, table ?? state.release.task.table);
  const row = rows.find((each) => each.table === name && !each.stored && each.cells.get(column) === state.shown?.question.id);
  const run = () => {
    setCell(row.key, column, id);
    ask();
  };
  return row && { text: "Give the new row this id", run };
}

function located({ place = "", code, message, whole = "" }, form) {
  const rows = sentRows(form.rows);
  if (place === "at") return problem("at", message);
  if (/^(nodes|id$|table$)/.test(place)) return problem("node-id", message, code === "unknown_node" && offerToRename(form));
  for (const row of rows) {
    const part = row.kind === "removed" ? "remove_rows" : "upsert_rows";
    const start = `assume.${part}.${row.table}[${rowsUnder(part, row.table, rows).indexOf(row)}]: `;
    if (!whole.startsWith(start)) continue;
    // An empty control sends nothing, so the advice for one who writes JSON does not apply.
    const reason = capitalized(api.inOwnWords(whole.slice(start.length))).replace(/ To take a label away.*/, "");
    const column = row.kind !== "removed" && newColumnsOf(tableOf(state.release, row.table)).find(({ name }) => isAbout(reason, name));
    return problem(column ? fieldOf(column.name, row.key) : `row ${row.key}`, reason);
  }
  return problem(null, message);
}
