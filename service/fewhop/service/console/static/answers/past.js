// The same as evidence.js, for linked tables: the past rows and the peers that weighed most.

import { swatch } from "../base/colors.js";
import { html, name } from "../base/dom.js";
import { labelText, lapse } from "../base/format.js";
import { state } from "../base/state.js";
import { cellsOf, columnsLinkingTo, rowLink, tableOf, tieText, timeText } from "../row/tables.js";
import { list } from "./evidence.js";
import { effectsOn } from "./reasons.js";

export function pastRows(release, { at, predictions: [prediction] }) {
  const effects = effectsOn(release, prediction);
  const neighbors = effects.shown(prediction.explanation.neighbors);
  if (!neighbors.length) return null;
  const moment = release.task.time && timeText(at);

  const row = ({ id, table: from, label, direct, time, values, weight, effect }) => {
    const table = tableOf(release, from);
    const isSubject = (column) => values[column] === prediction.id;
    const omitted = [table.id, table.time, release.task.known, ...columnsLinkingTo(release.task.table, table).filter(isSubject)];
    const tie = !direct && state.shown.around.peers.find((peer) => peer.id === id)?.ties[0];
    return html("li", { class: "past", vars: { weight } },
      html("span", { class: "what" },
        direct ? html("strong", {}, name(from)) : rowLink(from, id, moment),
        html("span", { class: "note" }, direct ? time && lapse(Date.parse(at) - Date.parse(time)) : "peer"),
        !direct && label !== null && [swatch([label].flat()[0]), name(`${release.task.label} = ${labelText(label)}`)]),
      html("span", { class: "weight" }, effects.text(effect)),
      direct && html("span", { class: "cells" }, cellsOf(table, values, omitted, moment)),
      tie && html("span", { class: "tie" }, tieText(tie, moment)));
  };
  return html("div", { class: "evidence" },
    list("Weighed most", neighbors.map(row)),
    html("p", { class: "note" }, `${effects.legend}.`));
}
