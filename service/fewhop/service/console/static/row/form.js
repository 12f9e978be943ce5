// The id and the time. Each writes to the state as it is typed in, and shows what that holds.

import { edit } from "../answers/actions.js";
import { $, fill, name, onSubmit } from "../base/dom.js";
import { state, watch } from "../base/state.js";
import { ask, moveTo, openRandom } from "./actions.js";
import { timeText } from "./tables.js";

$("node-id").oninput = () => edit({ id: $("node-id").value.trim(), ...(!state.form.pinned && { at: "" }) });
$("at").oninput = () => edit({ at: $("at").value.trim(), pinned: Boolean($("at").value.trim()) });
$("random").onclick = openRandom;
$("now").onclick = () => moveTo(new Date().toISOString().slice(0, 19));
$("newest").onclick = () => moveTo(timeText(state.graph.newest));
for (const id of ["pick", "when"]) onSubmit($(id), () => ask());

watch(["form"], ({ form }) => {
  for (const [id, value] of [["node-id", form.id], ["at", form.at]]) if ($(id).value.trim() !== value) $(id).value = value;
});

watch(["graph"], ({ graph }) => ($("newest").hidden = !graph.newest));

watch(["release"], ({ release: { task, tables } }) => {
  const { id } = tables.find((table) => table.name === task.table);
  fill($("subject-title"), "A row of\u00a0", name(task.table));
  Object.assign($("node-id"), { ariaLabel: "Row id", placeholder: id });
  $("when").hidden = !task.time;
});
