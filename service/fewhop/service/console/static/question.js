// A question is `{ subject, tried }`: a node, and the ids that it is tried with an edge to.
// A subject is `{ id }` if it is stored, and `{ id, features, neighbors }` if it is described.

export const isDescribed = (subject) => "features" in subject;

const edges = (subject, others) => others.map((other) => [subject.id, other]);

/** The other end of each edge that the question supposes. */
const supposed = ({ subject, tried }) => [...(subject.neighbors ?? []), ...tried];

/** The change that would make the question's node and edges real. */
export function asChange(question) {
  const { subject } = question;
  return {
    upsert_nodes: isDescribed(subject) ? [{ id: subject.id, features: subject.features }] : [],
    add_edges: edges(subject, supposed(question)),
  };
}

/** The body of a prediction. It writes nothing. */
export function asRequest({ subject, tried }) {
  if (isDescribed(subject)) return { nodes: [{ ...subject, neighbors: supposed({ subject, tried }) }] };
  return { nodes: [subject.id], assume: tried.length ? { add_edges: edges(subject, tried) } : null };
}
