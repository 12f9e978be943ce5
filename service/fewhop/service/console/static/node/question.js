// What the form asks, and the requests that follow from it.
//
// A question is `{ subject, added, removed }`: a node, and the other ends of the edges that it is
// tried with and without. A subject is `{ id }` if it is stored, or `{ id, features, neighbors }`.

import { freshId } from "../answers/actions.js";
import { lines } from "../base/format.js";
import { same, state } from "../base/state.js";

export const UNTRIED = { added: [], removed: [] };

export const emptyForm = () => ({
  described: false,
  storedId: "",
  newId: freshId(),
  features: new Map(),
  neighbors: "",
  /** JSON that has not been put into `features` yet. */
  pasted: "",
  /** The edges that are being tried, by stored id, and under null those of the new node. */
  tried: new Map(),
});

const triedOn = ({ described, storedId }) => (described ? null : storedId);

/** The edges that are being tried on the form's node, and never those of another. */
export const triedIn = (form) => form.tried.get(triedOn(form)) ?? UNTRIED;

/** The form's `tried`, with other `edges` on its node. */
export const withTried = (form, edges) => new Map(form.tried).set(triedOn(form), edges);

export function questionOf(form) {
  const { added, removed } = triedIn(form);
  if (!form.described) return { subject: { id: form.storedId }, added, removed };
  const neighbors = [...new Set(lines(form.neighbors))];
  return { subject: { id: form.newId, features: Object.fromEntries(form.features), neighbors }, added, removed };
}

export const isStale = () => !same(questionOf(state.form), state.shown?.question);

export const isDescribed = (subject) => "features" in subject;

/** The other end of each edge that the question would add. */
export const supposed = ({ subject, added }) => [...new Set([...(subject.neighbors ?? []), ...added])];

/** The change that would make the question's node and edges real. */
export function asChange(question) {
  const { subject, removed } = question;
  const edges = (others) => others.map((other) => [subject.id, other]);
  return {
    upsert_nodes: isDescribed(subject) ? [{ id: subject.id, features: subject.features }] : [],
    add_edges: edges(supposed(question)),
    remove_edges: edges(removed),
  };
}

/** The body of a prediction. It writes nothing. */
export function asRequest(question) {
  const { subject, added, removed } = question;
  if (isDescribed(subject)) return { nodes: [{ ...subject, neighbors: supposed(question) }] };
  return { nodes: [subject.id], assume: added.length || removed.length ? asChange(question) : null };
}
