// What the controls of any form do. Each action starts from the form as it is on screen.

import * as api from "../base/api.js";
import { $, fill, name, say } from "../base/dom.js";
import { problem } from "../base/problem.js";
import { state, update, watch, whileBusy } from "../base/state.js";
import { refresh } from "../release/follow.js";
import { score } from "./scoring.js";

/** Not a fixed one, which the graph would have after the first was stored. */
export const freshId = () => `new-${Math.random().toString(36).slice(2, 8)}`;

/** Each call makes a new form, so an action can tell whether its own is still the one on screen. */
export const edit = (changes) => update({ form: { ...state.form, ...changes }, problem: null, receipt: null });

/**
 * Score the form, and say whether the service took it. `check(form)` gives what it says of the subject, or
 * throws a problem, and `undo` is then made to the form. `show(around)` gives the arguments of `score`.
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
    whileBusy(() => score(...requests)).then(refresh);
    return true;
  });
}

export async function openRandomWith(open) {
  const { form } = state;
  try {
    const id = await whileBusy(api.randomId);
    if (id === undefined) throw new Error("Nothing stored was found. Describe a new one.");
    if (form === state.form) await open(id);
  } catch (problem) {
    update({ problem });
  }
}

/** Write `change` if `check(form)` allows it. `done(form)` then moves on, and gives the words for what was stored. */
export async function storeWith(change, check, done) {
  if (state.storing) return;
  const { form } = state;
  update({ storing: true, problem: null });
  try {
    const version = await whileBusy(async () => {
      if (!api.mayBeStored(change)) await check(form); // or a retry would find its own id taken
      return api.store(change);
    });
    update({ receipt: { what: done(form), version } });
  } catch (error) {
    update({ problem: error.field && form === state.form ? error : problem("store", error.message) });
  } finally {
    update({ storing: false });
  }
}

/** `pending(form)` gives `{ what, note }`: the words for what Store would write, if anything, and the line above it. */
export function watchStore(store, pending, successor) {
  $("store").onclick = store;
  watch(["form", "storing", "receipt"], ({ form, storing, receipt }) => {
    const { what, note } = pending(form);
    if (!what && document.activeElement === $("store")) successor().focus();
    $("store").hidden = !what;
    $("store").ariaDisabled = storing;
    fill($("store"), storing ? "Storing…" : `Store ${what}`);
    say($("store-note"), receipt ? ["Stored ", name(receipt.what), ` as graph version ${receipt.version}.`] : note);
  });
}
