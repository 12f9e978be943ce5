// Keeps the form for as long as the tab is open.

import { keep, recall } from "./session.js";
import { state, watch } from "./state.js";

/**
 * Keep the form under `name` from now on. Returns what was kept before: its `form`, and whether the
 * page `resumes` at the address that it left, rather than being opened by a link to something else.
 */
export function keepDraft(name) {
  const draft = recall(name);
  const save = () => state.release && keep(name, { form: state.form, address: location.hash });
  watch(["form"], save);
  addEventListener("pagehide", save);
  return { form: draft?.form, resumes: draft?.address === location.hash };
}
