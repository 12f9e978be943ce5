// The release's tables as the page reads them. The task's labels are one more, unless they follow from a query.

import { html, name } from "../base/dom.js";
import { count, valueText } from "../base/format.js";
import { state } from "../base/state.js";
import { addressOf } from "./question.js";

const MOST_CELLS = 8;

export function tablesOf({ tables, task, kind, multilabel, classes }) {
  if (task.derived) return tables;
  const label = { name: task.label, kind: kind === "regression" ? "number" : multilabel ? "set" : "category", categories: classes };
  const columns = [label, ...(task.known ? [{ name: task.known, kind: "time" }] : [])];
  return [...tables, { name: task.name, id: null, id_parts: [], time: task.time, links: Object.fromEntries([[task.id, task.table]]), columns }];
}

export const tableOf = (release, name) => tablesOf(release).find((table) => table.name === name);

/** All that a stored row of it has. */
export function columnsOf({ id, time, links, columns }) {
  return [
    id && { name: id, kind: "id" },
    ...Object.entries(links).map(([name, table]) => ({ name, kind: "id", table })),
    ...columns,
    time && { name: time, kind: "time" },
  ].filter(Boolean);
}

/** Those that a new row is given. A key of several columns is given by its parts, and a time that a link gives is left out. */
export function newColumnsOf(table) {
  const { id, id_parts: parts, time, time_from: timeFrom } = table;
  const own = columnsOf(table).filter(({ name }) => !(name === id && parts.length) && !(name === time && timeFrom));
  return [...parts.filter((part) => !own.some(({ name }) => name === part)).map((name) => ({ name, kind: "id" })), ...own];
}

/** The columns of `table` that hold ids of the table named `parent`. */
export function columnsLinkingTo(parent, table) {
  const links = Object.keys(table.links).filter((column) => table.links[column] === parent);
  return table.name === parent ? [table.id] : links;
}

/** A table's name as the form holds it. */
export const formTable = (table) => (table === state.release.task.table ? null : table);

/** Opens a row's page, as of `at`. */
export const rowLink = (table, id, at) => html("a", { href: addressOf({ table: formTable(table), id, at }) }, name(id));

/** How a peer is linked, such as "same device_id d7 in logins" or "payee in payments". */
export function tieText({ table, column, shared_table: sharedTable, shared_id: sharedId, role }, at) {
  const how = sharedTable ? ["same ", name(column), " ", rowLink(sharedTable, sharedId, at)] : name(column);
  return [how, " in ", name(table), role && [", as ", name(role)]];
}

/** A row's values in a line, without those in `omitted`. Each id opens its row, as of `at`. */
export function cellsOf(table, values, omitted, at) {
  const all = columnsOf(table).filter(({ name }) => !omitted.includes(name) && values[name] != null);
  // Among many columns, such as a bag of words, those that are not zero say the most.
  const shown = (all.length > MOST_CELLS ? all.filter(({ name }) => values[name] !== 0) : all).slice(0, MOST_CELLS);
  const cell = (column) => {
    const value = values[column.name];
    return html("span", { class: "cell" }, html("span", { class: "note" }, name(column.name)), " ",
      column.kind === "id" ? rowLink(column.table ?? table.name, value, at) : name(valueText(column.kind === "time" ? timeText(value) : value)));
  };
  return [shown.map(cell), shown.length < all.length && html("span", { class: "note" }, `and ${count(all.length - shown.length)} more`)];
}

/** What a new version has in place of the `values` before it, in a line. */
export function changedCells(table, values, changed) {
  const all = columnsOf(table).filter(({ name }) => Object.hasOwn(changed, name));
  const text = ({ kind }, value) => name(valueText(kind === "time" && value ? timeText(value) : value));
  const cell = (column) => html("span", { class: "cell" }, html("span", { class: "note" }, name(column.name)), " ",
    text(column, values[column.name]), " → ", text(column, changed[column.name]));
  return [all.slice(0, MOST_CELLS).map(cell), all.length > MOST_CELLS && html("span", { class: "note" }, `and ${count(all.length - MOST_CELLS)} more`)];
}

/** A time of the service's as people write it. It stays exact, and in UTC. */
export const timeText = (time) => time.replace("T", " ").replace("Z", "");
