// Keeps the form for as long as the tab is open.

import { keep, recall } from "./session.js";
import { state, watch } from "./state.js";
import { task } from "./task.js";

/**
 * Keep the form under `name` and the task from now on. Returns what was kept before: its `form`, and whether the
 * page `resumes` at the address that it left, rather than being opened by a link to something else.
 */
export function keepDraft(name) {
  const entry = `${name} ${task}`; // A form holds ids of its task's table.
  const draft = recall(entry);
  const save = () => state.release && keep(entry, { form: state.form, address: location.hash });
  watch(["form"], save);
  addEventListener("pagehide", save);
  return { form: draft?.form, resumes: draft?.address === location.hash };
}
