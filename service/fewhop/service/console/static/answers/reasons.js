// Why a model answered as it did on linked tables: the named features that moved its score most.

import { html } from "../base/dom.js";
import { amount } from "../base/format.js";
import { list, MOST_SHOWN } from "./evidence.js";

/** A smaller one would be shown as 0.0. */
const LEAST_EFFECT = 0.0005;

/** How the effects on a prediction are shown, those of features and of rows alike. */
export function effectsOn(release, prediction) {
  const isValue = "value" in prediction;
  // An effect is on the answer's own score. Of two classes, the positive one is followed whatever the answer.
  const followed = (release.classes.length === 2 && !release.multilabel && release.positive_class) || prediction.label;
  const sign = followed === prediction.label ? 1 : -1;
  const size = (effect) => (isValue ? amount(Number(effect.toPrecision(2))) : (100 * effect).toFixed(1));
  const whole = release.ranking ? "the item’s score" : "the answer";
  const unit = isValue ? "the value" : followed === undefined ? whole : `the score of ${followed}`;
  return {
    shown: (items) => items.filter(({ effect }) => isValue || Math.abs(effect) >= LEAST_EFFECT).slice(0, MOST_SHOWN),
    text: (effect) => `${sign * effect > 0 ? "+" : "−"}${size(Math.abs(effect))}`,
    legend: `${isValue ? "What" : "Points"} each adds to ${unit}`,
  };
}

/** Those of a prediction, or of one item of a ranking. */
export function reasons(release, prediction) {
  const effects = effectsOn(release, prediction);
  const features = effects.shown(prediction.explanation.features);
  if (!features.length) return null;
  const total = features.reduce((sum, { effect }) => sum + Math.abs(effect), 0);
  const valueText = (value) => (value === null ? "missing" : amount(value));
  const row = ({ name, value, typical, effect }) =>
    html("li", { class: "reason", vars: { weight: Math.abs(effect) / total } },
      html("span", { class: "what" }, html("bdi", {}, name)),
      html("span", { class: "weight" }, effects.text(effect)),
      html("span", { class: "values" }, html("strong", {}, valueText(value)), `, typically ${valueText(typical)}`));
  return html("div", { class: "evidence" },
    list("Reasons", features.map(row)),
    html("p", { class: "note" }, `${effects.legend}, against its typical value.`));
}
