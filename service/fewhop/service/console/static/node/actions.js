// What the controls for a node do.

import { askWith, edit, freshId, openRandomWith, storeWith } from "../answers/actions.js";
import { quoted } from "../base/format.js";
import { problem } from "../base/problem.js";
import { state, update } from "../base/state.js";
import { checked } from "./checks.js";
import { asChange, asRequest, questionOf, triedIn, UNTRIED } from "./question.js";

/**
 * Score what the form shows, with `changes` made to it, and say whether the service took it.
 * `check(around)` may refuse it too, and `undo` is then made to the form.
 */
export function ask(changes = {}, { check = () => {}, undo = {} } = {}) {
  edit({ tried: triedIn({ ...state.form, ...changes }), ...changes });
  const accepted = async (form) => {
    const around = await checked(form);
    check(around);
    return around;
  };
  const show = (around) => {
    const question = questionOf(state.form);
    update({ shown: { question, around } });
    return [asRequest(question), asRequest({ ...question, added: [], removed: [] })];
  };
  return askWith(accepted, show, undo);
}

export const open = (id) => ask({ described: false, storedId: id, tried: UNTRIED });

export const openRandom = () => openRandomWith(open);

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

export function store() {
  const question = questionOf(state.form);
  const { id } = question.subject;
  return storeWith(asChange(question), checked, (form) => {
    if (form === state.form) {
      if (form.described) edit({ newId: freshId() });
      open(id);
    }
    return id;
  });
}
