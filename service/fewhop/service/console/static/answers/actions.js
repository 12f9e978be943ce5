// What the controls of any form do. Each action starts from the form as it is on screen.

import * as api from "../base/api.js";
import { state, update, whileBusy } from "../base/state.js";
import { refresh } from "../release/follow.js";
import { score } from "./scoring.js";

/** Not a fixed one, which the graph would have after the first was stored. */
export const freshId = () => `new-${Math.random().toString(36).slice(2, 8)}`;

/** Each call makes a new form, so an action can tell whether its own is still the one on screen. */
export const edit = (changes) => update({ form: { ...state.form, ...changes }, problem: null });

/**
 * Score the form, and say whether the service took it. `check(form)` gives what it says of the subject, or
 * throws a problem, and `undo` is then made to the form. `show(around)` gives the arguments of `score`,
 * or false if there is nothing to score.
 */
export function askWith(check, show, undo = {}) {
  const { form } = state;
  return whileBusy(async () => {
    let around;
    try {
      around = await check(form);
    } catch (problem) {
      if (form === state.form) update({ form: { ...form, ...undo }, problem });
      return false;
    }
    if (form !== state.form) return false;
    const requests = show(around);
    if (requests) whileBusy(() => score(...requests)).then(refresh);
    else update({ answers: new Map() });
    return true;
  });
}

export async function openRandomWith(open, table) {
  const { form } = state;
  try {
    const id = await whileBusy(() => api.randomId(table));
    if (id === undefined) throw new Error("Nothing stored was found. Describe a new one.");
    if (form === state.form) await open(id);
  } catch (problem) {
    update({ problem });
  }
}
