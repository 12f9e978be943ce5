// The new node's features. A graph may have thousands, so only a page of controls exists.

import { edit } from "../answers/actions.js";
import { $, fill } from "../base/dom.js";
import { field, fieldOf } from "../base/fields.js";
import { count } from "../base/format.js";
import { state, watch } from "../base/state.js";

const PAGE = 8;
let start = 0;
/** The features that the controls show, which need no new ones as they are typed in. */
let drawn = null;

const setter = (column) => (value) => {
  drawn = new Map(state.form.features);
  if (value === null) drawn.delete(column.name);
  else drawn.set(column.name, value);
  edit({ features: drawn });
};

/** Pages wrap around, so neither button is ever disabled under the keyboard's focus. */
function showFrom(place) {
  const { schema } = state.release;
  const sought = $("column-filter").value.trim().toLowerCase();
  const found = schema.filter((column) => column.name.toLowerCase().includes(sought));
  const end = Math.max(Math.ceil(found.length / PAGE), 1) * PAGE;
  start = (place + end) % end;
  drawn = state.form.features;
  const page = found.slice(start, start + PAGE);
  const range = `${count(start + 1)}–${count(start + page.length)} of ${count(found.length)}. `;
  for (const id of ["column-filter", "columns-back", "columns-next"]) $(id).hidden = schema.length <= PAGE;
  fill($("columns-range"), schema.length > PAGE && (found.length ? range : "No such column. "));
  fill($("columns"), page.map((column) => field(column, drawn.get(column.name) ?? null, setter(column))));
}

$("column-filter").oninput = () => showFrom(0);
$("column-filter").onkeydown = (event) => event.key !== "Enter"; // which would send the form
$("columns-back").onclick = () => showFrom(start - PAGE);
$("columns-next").onclick = () => showFrom(start + PAGE);

watch(["form"], ({ release, form }) => {
  if (release && form.features !== drawn) showFrom(start);
  fill($("columns-filled"), `${count(form.features.size)} filled in.`);
});

watch(["problem"], ({ release, problem }) => {
  const place = problem?.field ? release.schema.findIndex((column) => fieldOf(column.name) === problem.field) : -1;
  if (place < 0) return;
  $("column-filter").value = "";
  showFrom(place - (place % PAGE));
});
