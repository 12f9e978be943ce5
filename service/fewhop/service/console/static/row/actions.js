// What the controls for linked tables do.

import { askWith, edit, freshId, openRandomWith, storeWith } from "../answers/actions.js";
import { firstAnswer } from "../answers/scoring.js";
import { counted } from "../base/format.js";
import { state, update } from "../base/state.js";
import { checked } from "./checks.js";
import { asChange, asRequest, questionOf } from "./question.js";
import { tableOf, timeText } from "./tables.js";

/** Score what the form shows, with `changes` made to it. */
export function ask(changes = {}) {
  edit(changes);
  return askWith(checked, (around) => {
    // The time is shown as the service read it, or chose it.
    const form = { ...state.form, at: around.at ? timeText(around.at) : "" };
    const question = questionOf(form);
    const another = question.id !== state.shown?.question.id;
    update({ form, shown: { question, around } });
    return [asRequest(question), asRequest(around.stored ? { ...question, rows: [] } : question), !another];
  });
}

export const open = (id, at = "") => ask({ id, at, pinned: Boolean(at), rows: [] });

export const openRandom = () => openRandomWith(open);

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

let keys = 0;

/** Put a row in the form, at the time asked about. Its id is new, unless `cells` gives one. */
export function addRow(name, cells) {
  const { id, time } = tableOf(state.release, name);
  const given = [[id, freshId()], ...cells, [time, state.form.at]].filter(([column, value]) => column && value != null && value !== "");
  edit({ rows: [...state.form.rows, { key: keys++, table: name, cells: new Map(given) }] });
}

export function setCell(key, column, value) {
  const changed = (row) => {
    const cells = new Map(row.cells);
    if (value === null) cells.delete(column);
    else cells.set(column, value);
    return { ...row, cells };
  };
  edit({ rows: state.form.rows.map((row) => (row.key === key ? changed(row) : row)) });
}

export const removeRow = (key) => ask({ rows: state.form.rows.filter((row) => row.key !== key) });

export const store = () => storeWith(asChange(questionOf(state.form)), checked, ({ rows }) => {
  // They leave the form even if it has moved on, since a log would take them a second time.
  ask({ rows: state.form.rows.filter((row) => !rows.includes(row)) });
  return counted(rows.length, "row");
});
