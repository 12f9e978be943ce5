// The same as prediction.js, for a reply that predicts a number.

import { colorOf, scaled, swatch } from "../base/colors.js";
import { html, name } from "../base/dom.js";
import { amount } from "../base/format.js";

/** As the service has it: they agree within a quarter of the teacher's interval. */
export function disagreement({ predictions: [{ value }] }, { predictions: [teacher] }) {
  const [gap, [low, high]] = [Math.abs(value - teacher.value), teacher.interval];
  return gap <= (high - low) / 4 ? null : `Differs from teacher by ${amount(gap)}`;
}

export const summary = ({ predictions: [{ value }] }) => [swatch(value), `${amount(value)} `];

export function prediction({ task }, { predictions: [{ value, interval: [low, high] }] }, before) {
  const was = amount(before?.predictions[0].value ?? value);
  const vars = { color: colorOf(value), low: scaled(low), high: scaled(high), was: scaled(value) };
  return [
    html("div", { class: "verdict" },
      task && html("span", { class: "was" }, name(task.label)),
      html("strong", {}, swatch(value), amount(value)),
      was !== amount(value) && html("span", { class: "was" }, `was ${was}`)),
    html("ul", { class: "scores" },
      html("li", { vars },
        "90% interval",
        html("span", { class: "figure now" }, `${amount(low)} to ${amount(high)}`),
        html("span", { class: "bar" }, html("span", { class: "interval" }), html("span", { class: "tick" })))),
  ];
}
