// Whether the tables can take what the form shows, and which control is at fault if not.

import * as api from "../base/api.js";
import { fieldOf, isAbout } from "../base/fields.js";
import { capitalized } from "../base/format.js";
import { problem } from "../base/problem.js";
import { state } from "../base/state.js";
import { asRequest, questionOf } from "./question.js";
import { columnsOf, tableOf } from "./tables.js";

/** The row's timeline as the form would leave it. Throws a problem, and writes nothing. */
export async function checked(form) {
  if (!form.id) throw problem("node-id", "Give the row’s id.");
  return api.timeline(asRequest(questionOf(form))).catch((error) => {
    throw located(error, form.rows);
  });
}

function located({ place = "", message, whole = "" }, rows) {
  if (place === "at") return problem("at", message);
  if (/^(nodes|id$)/.test(place)) return problem("node-id", message);
  for (const row of rows) {
    const start = `assume.upsert_rows.${row.table}[${rows.filter(({ table }) => table === row.table).indexOf(row)}]: `;
    if (!whole.startsWith(start)) continue;
    // An empty control sends nothing, so the advice for one who writes JSON does not apply.
    const reason = capitalized(whole.slice(start.length)).replace(/ To take a label away.*/, "");
    const column = columnsOf(tableOf(state.release, row.table)).find(({ name }) => isAbout(reason, name));
    return problem(column ? fieldOf(column.name, row.key) : `row ${row.key}`, reason);
  }
  return problem(null, message);
}
