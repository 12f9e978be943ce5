// What Store writes for a node, in words. See `answers/storing.js` for the functions of a writer.

import { edit, freshId } from "../answers/actions.js";
import { $ } from "../base/dom.js";
import { counted, listed, quoted, withValues } from "../base/format.js";
import { same, state } from "../base/state.js";
import { open } from "./actions.js";
import { checked } from "./checks.js";
import { asChange, isDescribed, questionOf, supposed, UNTRIED, withTried } from "./question.js";

function plan(form) {
  const question = questionOf(form);
  const [id, added, { removed }] = [quoted(question.subject.id), supposed(question), question];
  const columns = state.release.schema.map((column) => column.name);
  const parts = [form.described && "node", added.length && counted(added.length, "edge"), removed.length && counted(removed.length, "removal")];
  const lines = [
    form.described && `A new node ${id}${withValues(columns, form.features)}.`,
    added.length && `${added.length > 1 ? "Edges" : "An edge"} from ${id} to ${listed(added.map(quoted))}.`,
    removed.length && `The removal of the ${removed.length > 1 ? "edges" : "edge"} from ${id} to ${listed(removed.map(quoted))}.`,
  ];
  return { change: asChange(question), what: parts.filter(Boolean).join(" and "), lines: lines.filter(Boolean), source: JSON.stringify(question) };
}

function doubts(form) {
  if (!form.described || form.features.size || supposed(questionOf(form)).length) return [];
  return [{ field: "store", message: "This node has no values and no edges, so only its id would be stored.", consent: "Store it empty" }];
}

function stored(source) {
  const question = JSON.parse(source);
  const described = isDescribed(question.subject);
  const isOnScreen = same(question, questionOf(state.form));
  // The reader may be looking at another node by now. What they have edited since is left alone.
  const draft = { ...state.form, described, storedId: question.subject.id };
  if (same(question, questionOf(draft))) edit({ tried: withTried(draft, UNTRIED), ...(described && { newId: freshId() }) });
  if (isOnScreen) open(question.subject.id);
}

export const writer = { plan, check: checked, doubts, stored, current: () => state.shown?.around, successor: () => $("edge-id") };
