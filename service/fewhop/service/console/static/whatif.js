// The edges that are being tried, some more to try, and what storing would write.

import { swatch } from "./colors.js";
import { $, fill, html, name, refill } from "./dom.js";
import { counted, labelText } from "./format.js";
import { isDescribed } from "./question.js";

export function showWhatIf(question, { strangers, stored, assumed }, { link, unlink }) {
  $("what-if").hidden = false;
  const chip = ({ id, label }) =>
    html("button", { type: "button", class: "small", title: id, on: { click: () => link(id) } },
      "+", swatch(label), name(Array.isArray(label) ? id : labelText(label)));
  const chips = $("strangers");
  const focused = [...chips.children].indexOf(document.activeElement);
  const lead = strangers.length > 0 && html("span", { class: "note" }, "Or to a random node");
  refill(chips, [lead, strangers.map(chip)], () => chips.children[focused] ?? $("edge-id"));

  const edge = (id) => html("li", {},
    name(id),
    !assumed.includes(id) && html("span", { class: "note" }, "already there"),
    html("button", { type: "button", class: "small", "aria-label": `Undo ${id}`, on: { click: () => unlink(id) } }, "Undo"));
  refill($("tried"), question.tried.map(edge), () => $("edge-id"));

  const described = isDescribed(question.subject);
  const unstored = [described && "node", assumed.length && counted(assumed.length, "edge")].filter(Boolean);
  if (!unstored.length && document.activeElement === $("store")) $("edge-id").focus();
  $("store").hidden = !unstored.length;
  fill($("store"), `Store ${unstored.join(" and ")}`);
  fill($("store-note"),
    unstored.length ? "Nothing is written until you store it." : "Trying an edge writes nothing.",
    described && stored && html("strong", {}, " This id is taken, so storing alters that node."),
  );
}
