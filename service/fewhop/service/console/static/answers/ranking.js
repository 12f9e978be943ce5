// The same as prediction.js, for a reply that ranks. Each item opens to show its reasons.

import { button, html, name } from "../base/dom.js";
import { percent } from "../base/format.js";
import { state } from "../base/state.js";
import { addEvent } from "../row/actions.js";
import { rowLink } from "../row/tables.js";
import { reasons } from "./reasons.js";

/** By model, the id of the item that is open, or null. Cards are built anew as each model answers. */
const opened = new Map();

const itemsOf = (reply) => reply.predictions[0].items;

/** As the service has it: they agree if they begin with the same item. */
export const disagreement = (student, teacher) =>
  (itemsOf(student)[0]?.id === itemsOf(teacher)[0]?.id ? null : "Begins with another item");

export function summary(reply) {
  const [first] = itemsOf(reply);
  return first ? [name(first.id), ` · ${percent(first.score)} `] : "No item ";
}

export function prediction(release, now, before) {
  const [items, earlier] = [itemsOf(now), before && itemsOf(before)];
  const chosen = opened.get(now.model);
  const open = chosen === null || items.some(({ id }) => id === chosen) ? chosen : items[0]?.id;

  const entry = (item, place) => {
    const { id, score } = item;
    const formerPlace = earlier ? earlier.findIndex((each) => each.id === id) : place;
    const was = earlier?.[formerPlace]?.score;
    const choose = ({ currentTarget }) => opened.set(now.model, currentTarget.parentElement.open ? null : id);
    return html("details", { name: `items of ${now.model}`, open: id === open ? "" : null },
      html("summary", { on: { click: choose }, vars: { score, was: was ?? score } },
        html("span", { class: "item" },
          html("span", { class: "place" }, `${place + 1}`), name(id),
          formerPlace !== place && html("span", { class: "note" }, formerPlace < 0 ? "new" : `was ${formerPlace + 1}`)),
        html("span", { class: "figure" },
          was !== undefined && html("span", { class: "before" }, `${percent(was)} → `),
          html("span", { class: "now" }, percent(score))),
        html("span", { class: "bar" }, html("span", { class: "level" }), was !== undefined && html("span", { class: "tick" }))),
      reasons(release, item),
      html("p", { class: "heading" },
        html("span", { class: "note" }, "Open ", rowLink(release.ranking.items, id, state.shown.question.at)),
        button({ "aria-label": `Try an event with ${id}` }, () => tryItem(id), "Try an event")));
  };
  return [
    html("div", { class: "verdict several" },
      html("span", { class: "was" }, name(release.task.name)),
      html("strong", {}, items.length ? name(release.ranking.items) : "No item to offer")),
    html("div", { class: "ranking", role: "group", "aria-label": "Items" }, items.map(entry)),
  ];
}

/** `whatif.js` needs the page for linked tables as it loads, and this module is loaded for a plain graph too. */
async function tryItem(id) {
  addEvent(id);
  (await import("../row/whatif.js")).focusNewRow();
}
