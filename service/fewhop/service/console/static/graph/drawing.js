// The neighbourhood as SVG. It is drawn at the size that it has, so its text never shrinks.

import { colorOf, swatch } from "../base/colors.js";
import { $, fill, html, name, refill, svg } from "../base/dom.js";
import { count, counted, labelText, shortened } from "../base/format.js";
import { watch } from "../base/state.js";
import { layOut, withoutOverlaps } from "./layout.js";

const MOST_IN_LEGEND = 8;
const CHARACTER_WIDTH = 6.8;
const NARROW = 480;

let redraw = () => {};
new ResizeObserver(() => redraw()).observe($("drawing"));

/** `open(id)` goes to a node. */
export function watchNeighborhood(open) {
  watch(["shown"], ({ shown }) => {
    $("neighborhood").hidden = false;
    fill($("legend"), legend(shown.around.nodes));
    fill($("caption"), caption(shown.around));
    redraw = () => draw(shown.around, open);
    redraw();
  });
}

function legend(nodes) {
  const labels = nodes.map(({ label }) => label);
  const numbers = labels.filter((label) => typeof label === "number").sort((a, b) => a - b);
  const steps = numbers.length ? [0, 0.5, 1].map((share) => numbers[Math.round(share * (numbers.length - 1))]) : [];
  const tally = new Map();
  for (const label of [...new Set(steps), ...labels.filter((label) => typeof label !== "number")]) {
    const text = Array.isArray(label) ? "labelled" : labelText(label);
    tally.set(text, { label, text, nodes: (tally.get(text)?.nodes ?? 0) + 1 });
  }
  const entries = [...tally.values()].sort((a, b) => b.nodes - a.nodes);
  const rest = entries.splice(MOST_IN_LEGEND);
  return [
    entries.map(({ label, text }) => html("li", {}, swatch(label), name(text))),
    rest.length > 0 && html("li", {}, `and ${count(rest.length)} more`),
  ];
}

function caption({ nodes, edges, assumed, removed }) {
  const [{ degree }] = nodes;
  if (!degree) return "This node has no edges.";
  const drawn = edges.filter(([from]) => from === 0).length;
  const part = drawn < degree ? `Only ${drawn} of its` : "Its";
  return [
    `${part} ${counted(degree, "neighbour")}, and some of theirs, coloured by stored label. `,
    assumed.length > 0 && "A dashed edge is added. ",
    removed.length > 0 && "A dotted edge is removed. ",
    "Choose a node to score it.",
  ];
}

function draw(around, open) {
  const { nodes, edges } = around;
  const canvas = $("drawing");
  const { width, height } = canvas.getBoundingClientRect();
  const points = layOut(nodes, width, height);
  const hop = (place) => (place === 0 ? 0 : nodes[place].parent === 0 ? 1 : 2);
  const scale = width < NARROW ? 0.8 : 1;
  const radius = (place) => scale * [14, Math.min(6 + Math.log2(nodes[place].degree), 10), 4][hop(place)];
  const among = (ids) => (place) => hop(place) === 1 && ids.includes(nodes[place].id);
  const [assumed, removed] = [among(around.assumed), among(around.removed)];
  const named = (place) => place === 0 || assumed(place) || removed(place);
  const gone = [...nodes.keys()].filter(removed).map((place) => [0, place]);

  const line = ([from, to]) => {
    let kind = nodes[to].parent === from ? "branch" : "cross";
    if (from === 0) kind = assumed(to) ? "assumed" : removed(to) ? "removed" : "spoke";
    const [a, b] = [points[from], points[to]];
    return svg("line", { class: kind, x1: a.x, y1: a.y, x2: b.x, y2: b.y });
  };

  const dot = ({ id, label, degree }, place) => {
    const described = `${id}: ${labelText(label)}, ${counted(degree, "neighbour")}`;
    const keydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      open(id);
    };
    return svg("circle", {
      class: `hop-${hop(place)}`,
      cx: points[place].x,
      cy: points[place].y,
      r: radius(place),
      role: place ? "button" : "img",
      tabindex: hop(place) === 1 ? 0 : -1, // the second hop is reached through the first
      vars: { color: colorOf(label) },
      on: place ? { click: () => open(id), keydown } : {},
    }, svg("title", {}, described));
  };

  const tags = nodes.flatMap(({ id }, place) => {
    const wanted = named(place) || (hop(place) === 1 && width >= NARROW);
    if (!wanted) return [];
    const text = shortened(id, 16);
    const { x, y } = points[place];
    const offset = y < -1 ? -radius(place) - 6 : radius(place) + 15;
    const kind = named(place) ? "strong" : null;
    return [{ text, kind, x, y: y + offset, width: text.length * CHARACTER_WIDTH }];
  });
  tags.sort((a, b) => !a.kind - !b.kind);
  const texts = withoutOverlaps(tags).map(({ text, kind, x, y }) =>
    svg("text", { class: kind, x, y, "aria-hidden": true }, text));

  canvas.setAttribute("viewBox", `${-width / 2} ${-height / 2} ${width} ${height}`);
  refill(canvas, [[...edges, ...gone].map(line), nodes.map(dot), texts], () => canvas.querySelector(".hop-0"));
}
