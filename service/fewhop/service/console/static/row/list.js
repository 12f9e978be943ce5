// The row, those that link to it and their changes, the latest first. What models cannot read yet is faint.

import { $, button, fill, html, name, refill } from "../base/dom.js";
import { counted } from "../base/format.js";
import { state, watch } from "../base/state.js";
import { addRow, ask, moveTo } from "./actions.js";
import { editButtons } from "./edits.js";
import { cellsOf, changedCells, tableOf, timeText } from "./tables.js";

/** So many are listed on each side of the time asked about. */
const [MOST_LATER, MOST_EARLIER] = [6, 30];
/** A row that has no score is opened for its list, which is then as long as a lane. */
const MOST_EARLIER_UNSCORED = 60;
/** Of those, only so many earlier ones are changes, so that a row which changes often hides no other. */
const MOST_CHANGES = 10;

/** ISO times sort as text once they all have a fraction. A row with none is always known. */
const sortable = ({ time }) => time?.replace(/(:\d\d)Z/, "$1.000000Z") ?? "";

/** The rows and the changes of all lanes, the latest first. Each has its `lane`, `isChange`, and whether it is `later` than the time. */
export function eventsOf(lanes, at) {
  const event = (lane, isChange) => (each) => ({ ...each, lane, isChange, later: sortable(each) > sortable({ time: at }) });
  const events = lanes.flatMap((lane) => [...lane.changes.map(event(lane, true)), ...lane.rows.map(event(lane, false))]);
  return events.sort((a, b) => (sortable(a) < sortable(b)) - (sortable(a) > sortable(b)));
}

function tryLike(table, values) {
  addRow(table.name, Object.entries(values).filter(([column]) => column !== table.id));
  ask();
  $("tried-rows").lastChild.scrollIntoView({ block: "nearest" });
}

export const timeButton = (time) =>
  button({ class: "time", title: "Answer as of this time" }, () => moveTo(timeText(time)), timeText(time).slice(0, 19));

function item(event) {
  const { lane, time, isChange, known, later, tried } = event;
  const { release, shown: { around } } = state;
  const kind = [isChange && "change", (isChange ? later : !known) && "unknown", tried && "assumed"].filter(Boolean).join(" ");
  return html("li", { class: kind },
    around.at && (time ? timeButton(time) : html("span", { class: "note" }, "always")),
    html("span", { class: "lane" }, name(laneName(around.lanes, lane))),
    (isChange ? changeParts : rowParts)(tableOf(release, lane.table), event),
    tried && html("span", { class: "badge fast" }, "not stored"));
}

/** Without the columns that the item's place in the list tells. */
function ownCells(table, { lane, values }) {
  const { release: { task }, shown: { question } } = state;
  return cellsOf(table, values, [lane.column, table.name === task.name ? task.known : table.time], question.at);
}

function rowParts(table, event) {
  const { lane, values, removed, known, later, tried } = event;
  const hasButtons = !tried && table.name !== state.release.task.name && lane !== state.shown.around.lanes[0];
  return [
    html("span", { class: "cells" }, ownCells(table, event)),
    removed && html("span", { class: "badge" }, known || later ? "removed later" : "removed"),
    hasButtons && html("span", { class: "chips" },
      button({ title: "Try a row like this one" }, () => tryLike(table, values), "Try"),
      editButtons(table, event, (verb) => verb, (verb) => `${verb} this row of ${table.name}`)),
  ];
}

function changeParts(table, event) {
  const { lane, values, changed } = event;
  const id = table.id && lane.column !== table.id && values && cellsOf(table, { [table.id]: values[table.id] }, [], state.shown.question.at);
  const cells = changed ? [id, changedCells(table, values, changed)] : values ? ownCells(table, event) : "several rows";
  return html("span", { class: "cells" }, html("span", { class: changed ? "badge" : "badge bad" }, changed ? "changed" : "removed"), cells);
}

/** The column is named only where a table links to the row in several ways. */
export const laneName = (lanes, { table, column }) =>
  lanes.filter((lane) => lane.table === table).length > 1 ? `${table}.${column}` : table;

watch(["shown"], ({ shown: { question, around } }) => {
  const events = eventsOf(around.lanes, around.at);
  const later = events.filter((event) => event.later).slice(-MOST_LATER);
  const changes = events.filter((event) => event.isChange && !event.later).slice(0, MOST_CHANGES);
  const earlier = events.filter((event) => !event.later && (!event.isChange || changes.includes(event))).slice(0, question.table ? MOST_EARLIER_UNSCORED : MOST_EARLIER);
  const known = around.lanes.reduce((sum, lane) => sum + lane.known, 0);
  const listed = earlier.filter((event) => event.known).length;
  $("linked").hidden = false;
  fill($("linked-title"), question.table ? "What links to it" : "Its rows");
  refill($("events"), [
    later.map(item),
    later.length > 0 && html("li", { class: "moment" }, `Not known at ${question.at} ↑`),
    earlier.map(item),
  ], () => $("events"));
  fill($("events-note"), listed < known ? `The latest ${listed} of ${counted(known, "known row")}.` : `${counted(known, "known row")}.`);
});
