// The same as evidence.js, for linked tables: the past rows and the peers that weighed most.

import { swatch } from "../base/colors.js";
import { html, name } from "../base/dom.js";
import { amount, labelText, lapse } from "../base/format.js";
import { state } from "../base/state.js";
import { cellsOf, columnsLinkingTo, rowLink, tableOf, tieText, timeText } from "../row/tables.js";
import { list, MOST_SHOWN } from "./evidence.js";

/** A smaller one would be shown as 0.0. */
const LEAST_EFFECT = 0.0005;

export function pastRows(release, { at, predictions: [prediction] }) {
  const neighbors = prediction.explanation.neighbors.filter(({ effect }) => "value" in prediction || Math.abs(effect) >= LEAST_EFFECT);
  if (!neighbors.length) return null;
  // An effect is on the answer's own score. Of two classes, the positive one is followed whatever the answer.
  const followed = (release.classes.length === 2 && !release.multilabel && release.positive_class) || prediction.label;
  const sign = followed === prediction.label ? 1 : -1;
  const moment = release.task.time && timeText(at);

  const row = ({ id, table: from, label, direct, time, values, weight, effect }) => {
    const table = tableOf(release, from);
    const isSubject = (column) => values[column] === prediction.id;
    const omitted = [table.id, table.time, release.task.known, ...columnsLinkingTo(release.task.table, table).filter(isSubject)];
    const tie = !direct && state.shown.around.peers.find((peer) => peer.id === id)?.ties[0];
    const change = sign * effect;
    const size = "value" in prediction ? amount(Number(Math.abs(change).toPrecision(2))) : (100 * Math.abs(change)).toFixed(1);
    return html("li", { class: "past", vars: { weight } },
      html("span", { class: "what" },
        direct ? html("strong", {}, name(from)) : rowLink(from, id, moment),
        html("span", { class: "note" }, direct ? time && lapse(Date.parse(at) - Date.parse(time)) : "peer"),
        !direct && label !== null && [swatch([label].flat()[0]), name(`${release.task.label} = ${labelText(label)}`)]),
      html("span", { class: "weight" }, `${change > 0 ? "+" : "−"}${size}`),
      direct && html("span", { class: "cells" }, cellsOf(table, values, omitted, moment)),
      tie && html("span", { class: "tie" }, tieText(tie, moment)));
  };
  const unit = "value" in prediction ? "the value" : followed === undefined ? "the answer" : `the score of ${followed}`;
  return html("div", { class: "evidence" },
    list("Weighed most", neighbors.slice(0, MOST_SHOWN).map(row)),
    html("p", { class: "note" }, `${"value" in prediction ? "What" : "Points"} each adds to ${unit}.`));
}
