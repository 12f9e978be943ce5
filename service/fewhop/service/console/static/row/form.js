// The table, the id and the time. Each writes to the state as it is typed in, and shows what that holds.

import { edit } from "../answers/actions.js";
import { $, fill, html, onSubmit } from "../base/dom.js";
import { state, watch } from "../base/state.js";
import { ask, moveTo, openRandom, withNow } from "./actions.js";
import { formTable, tableOf, timeText } from "./tables.js";

$("node-id").oninput = () => edit({ id: $("node-id").value.trim(), ...(!state.form.pinned && { at: "" }) });
$("at").oninput = () => edit({ at: $("at").value.trim(), pinned: Boolean($("at").value.trim()) });
$("table").onchange = () => {
  edit({ table: formTable($("table").value), id: "" });
  openRandom();
};
$("random").onclick = openRandom;
$("now").onclick = () => withNow(moveTo);
$("newest").onclick = () => moveTo(timeText(state.graph.newest));
for (const id of ["pick", "when"]) onSubmit($(id), () => ask());

watch(["release"], ({ release: { task, tables } }) => {
  fill($("table"), tables.filter(({ id }) => id).map(({ name }) => html("option", { value: name }, name)));
  fill($("subject-title"), "A row of");
  $("node-id").ariaLabel = "Row id";
  $("when").hidden = !task.time;
});

watch(["release", "form"], ({ release, form }) => {
  if (!release) return;
  for (const [id, value] of [["node-id", form.id], ["at", form.at]]) if ($(id).value.trim() !== value) $(id).value = value;
  $("table").value = form.table ?? release.task.table;
  $("node-id").placeholder = tableOf(release, $("table").value)?.id ?? "";
  $("at").placeholder = form.table ? "Its latest row" : "Its latest example";
  const verb = form.table ? "Show" : "Score";
  fill($("pick").querySelector(".primary"), verb);
  fill($("rows").querySelector(".primary"), `${verb} with these`);
});

watch(["graph"], ({ graph }) => ($("newest").hidden = !graph.newest));
