// The header's choice of task, which is there only if the service has several.

import { $, fill, html } from "../base/dom.js";
import { same, state, watch } from "../base/state.js";
import { queryOf, task } from "../base/task.js";

let listed = [];

watch(["tasks"], ({ tasks }) => {
  const names = tasks.map(({ name }) => name);
  if (same(names, listed)) return; // To draw the list again would close it.
  listed = names;
  fill($("task"), names.map((name) => html("option", { value: name }, name)));
  $("task").value = task;
  $("task-choice").hidden = same(names, [task]);
  if ($("task-choice").hidden) return;
  for (const link of document.querySelectorAll("a[href='report']")) link.search = queryOf(task);
});

$("task").addEventListener("change", ({ target: { value: chosen } }) => {
  const tableOf = (wanted) => state.tasks.find(({ name }) => name === wanted)?.table;
  // The row that is shown stays, if the other task is about the same table.
  location.assign(queryOf(chosen) + (tableOf(chosen) === tableOf(task) ? location.hash : ""));
});
