// The form's fixed controls. Each writes to the state as it is typed in, and shows what that holds.

import { edit } from "../answers/actions.js";
import { $, fill, name, onSubmit } from "../base/dom.js";
import { state, update, watch } from "../base/state.js";
import { ask, openRandom } from "./actions.js";
import { pastedFeatures } from "./paste.js";
import { isDescribed } from "./question.js";

/** A pasted id often brings a space. */
const trimmed = (text) => text.trim();
const TYPED = [
  ["node-id", "storedId", trimmed],
  ["new-id", "newId", trimmed],
  ["new-neighbors", "neighbors", String],
  ["pasted", "pasted", String],
];

for (const [id, key, read] of TYPED) $(id).oninput = () => edit({ [key]: read($(id).value) });

watch(["form"], ({ form }) => {
  for (const [id, key, read] of TYPED) if (read($(id).value) !== form[key]) $(id).value = form[key];
  $(form.described ? "kind-new" : "kind-stored").checked = true;
  $("pick").hidden = form.described;
  $("describe").hidden = !form.described;
});

$("kind-stored").onchange = $("kind-new").onchange = () => edit({ described: $("kind-new").checked });
$("random").onclick = openRandom;
$("clear").onclick = () => edit({ features: new Map(), neighbors: "", pasted: "" });
for (const id of ["pick", "describe"]) onSubmit($(id), () => ask());

/** Only those of the release's columns, since the form has a control for no other. */
function setFeatures(entries, changes) {
  const columns = new Set(state.release.schema.map((column) => column.name));
  edit({ features: new Map(entries.filter(([column, value]) => columns.has(column) && value != null)), ...changes });
}

$("fill").onclick = () => {
  try {
    setFeatures(pastedFeatures(state.form.pasted, state.release.schema), { pasted: "" });
  } catch ({ message }) {
    update({ problem: { field: "pasted", message } });
  }
};

watch(["release"], ({ release, form }) => {
  $("paste").hidden = !release.schema.length;
  setFeatures([...form.features]);
});

watch(["shown"], ({ shown }) => {
  if (isDescribed(shown.question.subject)) return;
  fill($("copy"), "Copy from ", name(shown.question.subject.id));
  $("copy").hidden = false;
  $("copy").onclick = () => setFeatures(Object.entries(shown.around.features));
});
