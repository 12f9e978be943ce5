// The task that the page is about. It is in the page's address, so to choose another loads the page afresh.

/** Null until `settle` is called, if the address names none. */
export let task = new URLSearchParams(location.search).get("task");

/**
 * Take the service's default task, or else its first, unless the address names one. Returns the `release` that
 * is served for it, or the `problem` that it has.
 */
export function settle(tasks) {
  task ??= (tasks.find((each) => each.default) ?? tasks[0]).name;
  const found = tasks.find(({ name }) => name === task);
  if (!found) return { problem: `This service has no task "${task}". Choose another.` };
  return found.problem ? { problem: `The task "${task}" is not served. ${found.problem}` } : found;
}

/** The query that names a task in an address. */
export const queryOf = (name) => (name === null ? "" : `?${new URLSearchParams({ task: name })}`);
