// All that the page knows. Actions change it with `update`, and views draw it from `watch`.

export const state = {
  /** The service's `/v1/models`, `/v1/report` and `/v1/graph`. The first two are of one release. */
  release: null,
  report: null,
  graph: null,
  /** The list in its `/v1/tasks`. */
  tasks: [],
  /** Why those cannot be read just now. */
  away: null,

  /** What the controls hold. Questions and changes are made from it alone. */
  form: null,
  /** The last question that the service took, with what it said of the subject: `{ question, around, unscored }`. */
  shown: null,
  /** To that question, by model. See `answers/scoring.js`. */
  answers: new Map(),

  /** Why the last action failed: `{ message, field, remedy }`, where `field` is a control's `data-field`. */
  problem: null,
  /** How many actions wait for the service. */
  busy: 0,
  storing: false,
  /** The last write, until the next begins: `{ lines, version }`. */
  receipt: null,
  /** A write that has had no answer, and so may be stored: `{ key, sent, attempts }`. See `answers/storing.js`. */
  unconfirmed: null,
};

const views = [];

/** Call `view(state)` whenever one of `keys` is updated, after the views that were added before. */
export function watch(keys, view) {
  views.push({ keys, view });
}

export function update(changes) {
  Object.assign(state, changes);
  for (const { keys, view } of views) if (keys.some((key) => key in changes)) view(state);
}

/** Run `work` with the busy sign on. */
export async function whileBusy(work) {
  update({ busy: state.busy + 1 });
  try {
    return await work();
  } finally {
    update({ busy: state.busy - 1 });
  }
}

/** For plain data, built in the same order. */
export const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
