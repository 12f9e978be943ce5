// The row and those that link to it, the latest first. What models cannot read yet is faint.

import { $, button, fill, html, name, refill } from "../base/dom.js";
import { counted } from "../base/format.js";
import { state, watch } from "../base/state.js";
import { addRow, ask, moveTo } from "./actions.js";
import { cellsOf, tableOf, timeText } from "./tables.js";

/** So many are listed on each side of the time asked about. */
const [MOST_LATER, MOST_EARLIER] = [6, 30];
/** A row that has no score is opened for its list, which is then as long as a lane. */
const MOST_EARLIER_UNSCORED = 60;

/** ISO times sort as text once they all have a fraction. A row with none is always known. */
const sortable = ({ time }) => time?.replace(/(:\d\d)Z/, "$1.000000Z") ?? "";

/** The rows of all lanes, the latest first, each with its `lane`, and whether it is `later` than the time. */
export function eventsOf(lanes, at) {
  const events = lanes.flatMap((lane) => lane.rows.map((row) => ({ ...row, lane, later: sortable(row) > sortable({ time: at }) })));
  return events.sort((a, b) => (sortable(a) < sortable(b)) - (sortable(a) > sortable(b)));
}

function tryLike(table, values) {
  addRow(table.name, Object.entries(values).filter(([column]) => column !== table.id));
  ask();
  $("tried-rows").lastChild.scrollIntoView({ block: "nearest" });
}

export const timeButton = (time) =>
  button({ class: "time", title: "Answer as of this time" }, () => moveTo(timeText(time)), timeText(time).slice(0, 19));

function item({ lane, time, values, known, tried }) {
  const { release, shown: { question, around } } = state;
  const table = tableOf(release, lane.table);
  const isLabel = table.name === release.task.name;
  const omitted = [lane.column, isLabel ? release.task.known : table.time];
  const kind = [!known && "unknown", tried && "assumed"].filter(Boolean).join(" ");
  return html("li", { class: kind },
    around.at && (time ? timeButton(time) : html("span", { class: "note" }, "always")),
    html("span", { class: "lane" }, name(laneName(around.lanes, lane))),
    html("span", { class: "cells" }, cellsOf(table, values, omitted, question.at)),
    tried ? html("span", { class: "badge fast" }, "not stored")
      : !isLabel && lane !== around.lanes[0] && button({ title: "Try a row like this one" }, () => tryLike(table, values), "Try"));
}

/** The column is named only where a table links to the row in several ways. */
export const laneName = (lanes, { table, column }) =>
  lanes.filter((lane) => lane.table === table).length > 1 ? `${table}.${column}` : table;

watch(["shown"], ({ shown: { question, around } }) => {
  const events = eventsOf(around.lanes, around.at);
  const later = events.filter((event) => event.later).slice(-MOST_LATER);
  const earlier = events.filter((event) => !event.later).slice(0, question.table ? MOST_EARLIER_UNSCORED : MOST_EARLIER);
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
