// Why a model answered as it did: the weight of each branch, and the nodes that counted most.

import { swatch } from "../base/colors.js";
import { html, name } from "../base/dom.js";
import { labelText, percent } from "../base/format.js";

export const MOST_SHOWN = 5;

export function evidence({ attention, neighbors }) {
  const branches = Object.entries(attention).map(([branch, weight]) => row(branch, weight));
  const nodes = neighbors.slice(0, MOST_SHOWN).map(({ id, label, weight, direct }) =>
    row([name(id), !direct && html("span", { class: "note" }, "further")], weight, label));
  return html("div", { class: "evidence" },
    branches.length > 0 && list("Attention", branches),
    nodes.length > 0 && list("Heaviest neighbours", nodes),
  );
}

export const list = (title, rows) => [html("h4", {}, title), html("ul", { "aria-label": title }, rows)];

function row(what, weight, label) {
  return html("li", { vars: { weight } },
    html("span", { class: "what" }, what),
    label != null && html("span", { class: "what" }, swatch([label].flat()[0]), name(labelText(label))),
    html("span", { class: "weight" }, percent(weight)),
  );
}
