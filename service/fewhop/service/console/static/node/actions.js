// What the controls do. Each action starts from the form as it is on screen.

import { score } from "../answers/scoring.js";
import * as api from "../base/api.js";
import { quoted } from "../base/format.js";
import { problem } from "../base/problem.js";
import { state, update, whileBusy } from "../base/state.js";
import { refresh } from "../release/follow.js";
import { checked } from "./checks.js";
import { asChange, asRequest, freshId, questionOf, triedIn, UNTRIED } from "./question.js";

/** Each call makes a new form, so an action can tell whether its own is still the one on screen. */
export const edit = (changes) => update({ form: { ...state.form, ...changes }, problem: null, receipt: null });

/**
 * Score what the form shows, with `changes` made to it, and say whether the service took it.
 * `check(around)` may refuse it too, and `undo` is then made to the form.
 */
export function ask(changes = {}, { check = () => {}, undo = {} } = {}) {
  edit({ tried: triedIn({ ...state.form, ...changes }), ...changes });
  const { form } = state;
  return whileBusy(async () => {
    let around;
    try {
      check((around = await checked(form)));
    } catch (problem) {
      if (form === state.form) update({ form: { ...form, ...undo }, problem });
      return false;
    }
    if (form !== state.form) return false;
    const question = questionOf(form);
    update({ shown: { question, around } });
    const baseline = asRequest({ ...question, added: [], removed: [] });
    whileBusy(() => score(asRequest(question), baseline)).then(refresh);
    return true;
  });
}

export const open = (id) => ask({ described: false, storedId: id, tried: UNTRIED });

export async function openRandom() {
  const { form } = state;
  try {
    const id = await whileBusy(api.randomId);
    if (id === undefined) throw new Error("No stored node was found. Describe a new one.");
    if (form === state.form) await open(id);
  } catch (problem) {
    update({ problem });
  }
}

function without(id) {
  const { on, added, removed } = triedIn(state.form);
  const others = (ids) => ids.filter((other) => other !== id);
  return { on, added: others(added), removed: others(removed) };
}

export const undoEdge = (id) => ask({ tried: without(id) });

/** `kind` is "added" or "removed". */
export function tryEdge(kind, id) {
  const [before, rest] = [triedIn(state.form), without(id)];
  if (before[kind === "added" ? "removed" : "added"].includes(id)) return undoEdge(id);
  const check = ({ assumed, removed }) => {
    if ((kind === "added" ? assumed : removed).includes(id)) return;
    throw problem("edge-id", `This node ${kind === "added" ? "already has an" : "has no"} edge to ${quoted(id)}.`);
  };
  return ask({ tried: { ...rest, [kind]: [...rest[kind], id] } }, { check, undo: { tried: before } });
}

export async function store() {
  if (state.storing) return;
  const { form } = state;
  const question = questionOf(form);
  const [{ id }, change] = [question.subject, asChange(question)];
  update({ storing: true, problem: null });
  try {
    const version = await whileBusy(async () => {
      if (!api.mayBeStored(change)) await checked(form); // or a retry would find its own id taken
      return api.store(change);
    });
    if (form === state.form) {
      if (form.described) edit({ newId: freshId() });
      open(id);
    }
    update({ receipt: { id, version } });
  } catch (error) {
    update({ problem: error.field && form === state.form ? error : problem("store", error.message) });
  } finally {
    update({ storing: false });
  }
}
