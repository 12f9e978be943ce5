// The same as evidence.js, for linked tables: the past rows and the peers that weighed most.

import { swatch } from "../base/colors.js";
import { html, name } from "../base/dom.js";
import { amount, labelText, lapse } from "../base/format.js";
import { addressOf } from "../row/question.js";
import { cellsOf, namingSubject, tableOf, timeText } from "../row/tables.js";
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
    const omitted = [table.id, table.time, release.task.known, ...namingSubject(release, table).filter(isSubject)];
    const change = sign * effect;
    const size = "value" in prediction ? amount(Number(Math.abs(change).toPrecision(2))) : (100 * Math.abs(change)).toFixed(1);
    return html("li", { class: "past", vars: { weight } },
      html("span", { class: "what" },
        direct ? html("strong", {}, name(from)) : html("a", { href: addressOf(id, moment) }, name(id)),
        html("span", { class: "note" }, direct ? time && lapse(Date.parse(at) - Date.parse(time)) : "peer"),
        !direct && label !== null && [swatch([label].flat()[0]), name(`${release.task.label} = ${labelText(label)}`)]),
      html("span", { class: "weight" }, `${change > 0 ? "+" : "−"}${size}`),
      direct && html("span", { class: "cells" }, cellsOf(release, table, values, omitted, moment)));
  };
  const unit = "value" in prediction ? "the value" : followed === undefined ? "the answer" : `the score of ${followed}`;
  return html("div", { class: "evidence" },
    list("Weighed most", neighbors.slice(0, MOST_SHOWN).map(row)),
    html("p", { class: "note" }, `${"value" in prediction ? "What" : "Points"} each adds to ${unit}.`));
}
