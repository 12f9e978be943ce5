// What the graph holds on the chosen node.

import { swatch } from "./colors.js";
import { $, fill, html, name } from "./dom.js";
import { count, labelText, shortened } from "./format.js";

const MOST_SHOWN = 8;

export function showStored({ nodes: [{ label }], features }) {
  const all = Object.entries(features);
  // Among many columns, such as a bag of words, those that are not zero say the most.
  const telling = all.length > MOST_SHOWN ? all.filter(([, value]) => value !== null && value !== 0) : all;
  const shown = telling.slice(0, MOST_SHOWN);
  const row = (term, ...value) => html("div", {}, html("dt", {}, name(term)), html("dd", {}, value));
  const text = (value) => (value === null ? "missing" : shortened([value].flat().join(", "), 200));
  fill($("features"),
    row("Stored label", swatch(label), name(labelText(label))),
    shown.map(([column, value]) => row(column, name(text(value)))),
  );
  fill($("features-note"),
    shown.length < all.length &&
      `${shown.length} of ${count(all.length)} columns. To see or alter the rest, copy them under New node.`,
  );
}
