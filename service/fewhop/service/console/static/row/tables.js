// The release's tables as the page reads them. The task's labels are one more.

import { html, name } from "../base/dom.js";
import { count, valueText } from "../base/format.js";
import { addressOf } from "./question.js";

const MOST_CELLS = 8;

export function tablesOf({ tables, task, kind, multilabel, classes }) {
  const label = { name: task.label, kind: kind === "regression" ? "number" : multilabel ? "set" : "category", categories: classes };
  const columns = [label, ...(task.known ? [{ name: task.known, kind: "time" }] : [])];
  return [...tables, { name: task.name, id: null, time: task.time, links: Object.fromEntries([[task.id, task.table]]), columns }];
}

export const tableOf = (release, name) => tablesOf(release).find((table) => table.name === name);

/** All that a row of it may have, in the order of a form. */
export function columnsOf({ id, time, links, columns }) {
  return [
    id && { name: id, kind: "id" },
    ...Object.entries(links).map(([name, table]) => ({ name, kind: "id", table })),
    ...columns,
    time && { name: time, kind: "time" },
  ].filter(Boolean);
}

/** The columns that may hold the id asked about. */
export function namingSubject({ task }, table) {
  return table.name === task.table ? [table.id] : Object.keys(table.links).filter((column) => table.links[column] === task.table);
}

/** A row's values in a line, without those in `omitted`. An id of the task's table opens that row, as of `at`. */
export function cellsOf(release, table, values, omitted, at) {
  const all = columnsOf(table).filter(({ name }) => !omitted.includes(name) && values[name] != null);
  // Among many columns, such as a bag of words, those that are not zero say the most.
  const shown = (all.length > MOST_CELLS ? all.filter(({ name }) => values[name] !== 0) : all).slice(0, MOST_CELLS);
  const cell = (column) => {
    const value = values[column.name];
    const text = name(valueText(column.kind === "time" ? timeText(value) : value));
    return html("span", { class: "cell" }, html("span", { class: "note" }, name(column.name)), " ",
      column.table === release.task.table ? html("a", { href: addressOf(value, at) }, text) : text);
  };
  return [shown.map(cell), shown.length < all.length && html("span", { class: "note" }, `and ${count(all.length - shown.length)} more`)];
}

/** A time of the service's as people write it. It stays exact, and in UTC. */
export const timeText = (time) => time.replace("T", " ").replace("Z", "");
