// Shows why an action failed, under the control that is at fault.

import { $, fill } from "./dom.js";
import { watch } from "./state.js";

/** An error that the control with this `data-field` can put right. */
export const problem = (field, message) => Object.assign(new Error(message), { field });

/** Call it after the views that build controls, so that the one at fault exists. */
export function watchProblem() {
  const [note, home] = [$("problem"), $("problem").previousElementSibling];
  let marked;
  watch(["problem"], ({ problem }) => {
    for (const mark of ["aria-invalid", "aria-describedby"]) marked?.removeAttribute(mark);
    marked = problem?.field ? document.querySelector(`[data-field="${CSS.escape(problem.field)}"]`) : null;
    (marked?.closest(".field, .row") ?? marked ?? home).after(note);
    fill(note, problem?.message);
    if (problem) note.scrollIntoView({ block: "nearest" });
    if (!marked?.matches("input, select, textarea, [role=group]")) return;
    marked.setAttribute("aria-invalid", true);
    marked.setAttribute("aria-describedby", note.id);
    marked.closest("details")?.setAttribute("open", "");
    marked.focus();
  });
}
