// Shows why an action failed, under the control that is at fault.

import { $, button, fill } from "./dom.js";
import { watch } from "./state.js";

/** An error that the control with this `data-field` can put right. A `remedy` is a button: `{ text, run }`. */
export const problem = (field, message, remedy) => Object.assign(new Error(message), { field, remedy });

/** Call it after the views that build controls, so that the one at fault exists. */
export function watchProblem() {
  const [note, home] = [$("problem"), $("problem").previousElementSibling];
  let marked;
  watch(["problem"], ({ problem }) => {
    for (const mark of ["aria-invalid", "aria-describedby"]) marked?.removeAttribute(mark);
    marked = problem?.field ? document.querySelector(`[data-field="${CSS.escape(problem.field)}"]`) : null;
    (marked?.closest(".field, .row") ?? marked ?? home).after(note);
    const remedy = () => {
      (marked.querySelector("button") ?? marked).focus(); // since this button is about to go
      problem.remedy.run();
    };
    fill(note, problem?.message, problem?.remedy && button({}, remedy, problem.remedy.text));
    if (problem) note.scrollIntoView({ block: "nearest" });
    if (!marked?.matches("input, select, textarea, [role=group]")) return;
    marked.setAttribute("aria-invalid", true);
    marked.setAttribute("aria-describedby", note.id);
    marked.closest("details")?.setAttribute("open", "");
    marked.focus();
  });
}
