// What the graph holds on the chosen node.

import { swatch } from "../base/colors.js";
import { $, fill, html, name } from "../base/dom.js";
import { count, labelText, valueText } from "../base/format.js";
import { watch } from "../base/state.js";
import { isDescribed } from "./question.js";

const MOST_SHOWN = 8;

watch(["shown"], ({ shown }) => {
  $("record").hidden = isDescribed(shown.question.subject);
  if (!$("record").hidden) showStored(shown.around);
});

function showStored({ nodes: [{ id, label }], features }) {
  const all = Object.entries(features);
  // Among many columns, such as a bag of words, those that are not zero say the most.
  const telling = all.length > MOST_SHOWN ? all.filter(([, value]) => value !== null && value !== 0) : all;
  const shown = telling.slice(0, MOST_SHOWN);
  const row = (term, ...value) => html("div", {}, html("dt", {}, name(term)), html("dd", {}, value));
  fill($("record-title"), "Stored for\u00a0", name(id));
  fill($("features"),
    row("Label", swatch(label), name(labelText(label))),
    shown.map(([column, value]) => row(column, name(valueText(value)))),
  );
  fill($("features-note"),
    shown.length < all.length &&
      `${shown.length} of ${count(all.length)} columns. To see the rest, copy them under New node.`,
  );
}
