// What the controls for linked tables do.

import { askWith, edit, freshId, openRandomWith } from "../answers/actions.js";
import { firstAnswer } from "../answers/scoring.js";
import * as api from "../base/api.js";
import { state, update, whileBusy } from "../base/state.js";
import { checked } from "./checks.js";
import { asRequest, questionOf } from "./question.js";
import { columnsOf, newColumnsOf, tableOf, timeText } from "./tables.js";

/** Score what the form shows, with `changes` made to it. Only a row of the task's table has a score. */
export function ask(changes = {}) {
  edit(changes);
  return askWith(checked, (around) => {
    // The time is shown as the service read it, or chose it.
    const form = { ...state.form, at: around.at ? timeText(around.at) : "" };
    const question = questionOf(form);
    const lingers = question.id === state.shown?.question.id && !state.shown.question.table;
    const unscored = Boolean(question.table) || !around.exists;
    update({ form, shown: { question, around, unscored } });
    return !unscored && [asRequest(question), asRequest(around.stored ? { ...question, rows: [] } : question), lingers];
  });
}

/** The rows that are being tried stay, since they may move this row's score too. */
export const open = ({ table, id, at = "" }) => ask({ table, id, at, pinned: Boolean(at) });

export function openRandom() {
  const { table } = state.form;
  return openRandomWith((id) => open({ table, id }), table);
}

let [wanted, moving] = [null, false];

/** For a drag: while the first model answers, only the last of the times that are passed is kept. */
export async function moveTo(at) {
  wanted = { at, id: state.form.id };
  if (moving) return;
  moving = true;
  try {
    while (wanted?.id === state.form.id) {
      const { at } = wanted;
      wanted = null;
      if (await ask({ at, pinned: true })) await firstAnswer();
    }
  } finally {
    moving = false;
  }
}

/** The cells that make a label known at the time on screen. A label is known only after its example. */
function labelTimes() {
  const { form, shown, release: { task } } = state;
  const known = [task.known, form.at];
  if (!form.at || form.at !== shown?.question.at) return [known]; // only the service can read a typed time
  const wait = 1000 * Math.max(task.known ? 0 : task.known_after_seconds, 1);
  const example = new Date(Date.parse(shown.around.at) - wait).toISOString().replace(/\.\d+/, "");
  return [known, [task.time, timeText(example)]];
}

/** The same for any other row. Its time of day has a cell of its own only where that is a part of its key. */
function rowTimes({ time, clock, id_parts: parts }) {
  const [day, timeOfDay] = state.form.at.split(" ");
  return parts.includes(clock) ? [[time, day], [clock, timeOfDay]] : [[time, state.form.at]];
}

/** Put a row in the form, known at the time asked about. Its id is new, unless `cells` gives one. */
export function addRow(name, cells) {
  const table = tableOf(state.release, name);
  const columns = newColumnsOf(table).map(({ name }) => name);
  const times = name === state.release.task.name ? labelTimes() : rowTimes(table);
  const given = [[table.id, freshId()], ...cells, ...times].filter(([column, value]) => columns.includes(column) && value != null && value !== "");
  edit({ rows: [...state.form.rows, { key: freshId(), table: name, cells: new Map(given) }] });
}

/**
 * Put a ranking's event in the form, which names an item for the row on screen. Where an event belongs to the row through
 * another, as a line does through its order, that one is added too, unless the form has it.
 */
export function addEvent(item) {
  const { events: [event, parent], column } = state.release.ranking;
  let owner = state.form.id;
  if (parent) {
    const tried = () => state.form.rows.findLast(({ table, cells, stored }) => table === parent.table && !stored && cells.get(parent.column) === state.form.id);
    if (!tried()) addRow(parent.table, [[parent.column, owner]]);
    owner = tried().cells.get(tableOf(state.release, parent.table).id);
  }
  addRow(event.table, [[event.column, owner], [column, item]]);
}

/** Call `use(time)` with the present on the server's clock. */
export async function withNow(use) {
  const now = await whileBusy(api.now).catch((problem) => update({ problem }));
  return now && use(timeText(now));
}

/** Whether the form has that row of a table with ids already, to change or to remove it. */
export const isInForm = (table, values) =>
  Boolean(table.id) && state.form.rows.some((row) => row.table === table.name && row.cells.get(table.id) === values[table.id]);

/** Put a stored row in the form, to change it or with `removes` to remove it. Resolves to whether it did. */
export const takeRow = (table, values, removes) => withNow((now) => {
  if (isInForm(table, values)) return false;
  const { rows } = state.form;
  const stored = new Map(columnsOf(table).filter(({ name }) => values[name] != null).map(({ name }) => [name, values[name]]));
  const row = { key: freshId(), table: table.name, cells: stored, stored, removes };
  // A correction is never carried over to the next, which may not be meant as one.
  edit({ rows: [...rows, row], ...(!rows.some((each) => each.stored) && { since: now, correct: false }) });
  return true;
});

export const removeRow = (key) => ask({ rows: state.form.rows.filter((row) => row.key !== key) });
