// One colour for each class, or a scale for numbers, the same in every part of the page.

import { html } from "./dom.js";

const PALETTE = ["#f0616d", "#14b8a6", "#f2a516", "#4c8df6", "#b072f0", "#7cb518", "#ec6fb8", "#a3785a"];
const [LOW, HIGH] = ["#2563eb", "#f59e0b"];
const GOLDEN_ANGLE = 137.5;
const places = new Map();
let knots = [];

/** The positive class is the one to look out for, so it gets the red. */
export function assignColors({ classes, positive_class: positive, knots: given }) {
  knots = given;
  places.clear();
  [positive, ...classes].forEach(colorOf);
}

/** From 0 to 1: where a number lies among the release's knots, which draws a long tail in. */
export function scaled(value) {
  const next = knots.findIndex((knot) => knot > value);
  if (next < 1) return next ? 1 : 0;
  return (next - (knots[next] - value) / (knots[next] - knots[next - 1])) / (knots.length - 1);
}

/** A list of several labels has no one class to take a colour from. */
export function colorOf(label) {
  if (label === null) return "var(--unlabelled)";
  if (Array.isArray(label)) return "var(--accent)";
  if (typeof label === "number") return `color-mix(in oklab, ${HIGH} ${100 * scaled(label)}%, ${LOW})`;
  if (!places.has(label)) places.set(label, places.size);
  const place = places.get(label);
  return PALETTE[place] ?? `hsl(${(place * GOLDEN_ANGLE) % 360} 60% ${46 + 9 * (place % 3)}%)`;
}

export const swatch = (label) => html("span", { class: "swatch", vars: { color: colorOf(label) } });
