// What the controls for a node do.

import { askWith, edit, openRandomWith } from "../answers/actions.js";
import { quoted } from "../base/format.js";
import { problem } from "../base/problem.js";
import { state, update } from "../base/state.js";
import { checked } from "./checks.js";
import { asRequest, questionOf, triedIn, withTried } from "./question.js";

/**
 * Score what the form shows, with `changes` made to it, and say whether the service took it.
 * `check(around)` may refuse it too, and `undo` is then made to the form.
 */
export function ask(changes = {}, { check = () => {}, undo = {} } = {}) {
  edit(changes);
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

export const open = (id) => ask({ described: false, storedId: id });

export const openRandom = () => openRandomWith(open);

function without(id) {
  const { added, removed } = triedIn(state.form);
  const others = (ids) => ids.filter((other) => other !== id);
  return { added: others(added), removed: others(removed) };
}

export const undoEdge = (id) => ask({ tried: withTried(state.form, without(id)) });

/** `kind` is "added" or "removed". */
export function tryEdge(kind, id) {
  const [before, rest] = [triedIn(state.form), without(id)];
  if (before[kind === "added" ? "removed" : "added"].includes(id)) return undoEdge(id);
  const check = ({ assumed, removed }) => {
    if ((kind === "added" ? assumed : removed).includes(id)) return;
    throw problem("edge-id", `This node ${kind === "added" ? "already has an" : "has no"} edge to ${quoted(id)}.`);
  };
  const tried = withTried(state.form, { ...rest, [kind]: [...rest[kind], id] });
  return ask({ tried }, { check, undo: { tried: state.form.tried } });
}
