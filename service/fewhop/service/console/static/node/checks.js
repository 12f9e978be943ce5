// Whether the graph can take what the form shows, and which control is at fault if not.

import * as api from "../base/api.js";
import { fieldOf, isAbout } from "../base/fields.js";
import { quoted } from "../base/format.js";
import { problem } from "../base/problem.js";
import { asChange, isDescribed, questionOf, supposed } from "./question.js";

/** The node's neighbourhood as the form would leave it. Throws a problem, and writes nothing. */
export async function checked(form) {
  const question = questionOf(form);
  const { id } = question.subject;
  if (!id) throw problem(idField(question), "Give the node’s id.");
  if (form.described && form.pasted.trim()) {
    throw problem("pasted", "This JSON is not in the form yet. Press Fill the form, or empty the box.");
  }
  if (supposed(question).includes(id)) throw problem(edgeField(question, id), "A node cannot have an edge to itself.");
  const around = await api.neighborhood(id, asChange(question)).catch((error) => {
    throw located(error, question);
  });
  // The service would merge the two, so the node would have values and edges that the form lacks.
  if (form.described && around.stored) {
    throw problem("new-id", `The graph already has a node ${quoted(id)}. Choose another id.`);
  }
  return around;
}

const idField = ({ subject }) => (isDescribed(subject) ? "new-id" : "node-id");

const edgeField = ({ subject }, other) => (subject.neighbors?.includes(other) ? "new-neighbors" : "edge-id");

function located({ place = "", code, message }, question) {
  const column = Object.keys(question.subject.features ?? {}).find((name) => isAbout(message, name));
  if (column !== undefined) return problem(fieldOf(column), message);
  const [, kind, index] = /(add|remove)_edges\[(\d+)\]/.exec(place) ?? [];
  if (kind) return problem(edgeField(question, kind === "add" && supposed(question)[index]), message);
  if (/^nodes|id$/.test(place)) return problem(idField(question), message);
  if (code === "too_large" && isDescribed(question.subject)) {
    return problem("new-neighbors", "That is more neighbours than can be tried at once. Send the node through the API.");
  }
  return problem(null, message);
}
