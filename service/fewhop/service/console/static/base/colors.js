// One colour for each class, the same in every part of the page.

import { html } from "./dom.js";

const PALETTE = ["#f0616d", "#14b8a6", "#f2a516", "#4c8df6", "#b072f0", "#7cb518", "#ec6fb8", "#a3785a"];
const GOLDEN_ANGLE = 137.5;
const places = new Map();

export function assignColors(classes) {
  places.clear();
  classes.forEach(colorOf);
}

/** A list of several labels has no one class to take a colour from. */
export function colorOf(label) {
  if (label === null) return "var(--unlabelled)";
  if (Array.isArray(label)) return "var(--accent)";
  if (!places.has(label)) places.set(label, places.size);
  const place = places.get(label);
  return PALETTE[place] ?? `hsl(${(place * GOLDEN_ANGLE) % 360} 60% ${46 + 9 * (place % 3)}%)`;
}

export const swatch = (label) => html("span", { class: "swatch", vars: { color: colorOf(label) } });
