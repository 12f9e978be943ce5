// Numbers and values as text.

const MISSING = "–";

export const count = (number) => number.toLocaleString("en");

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) => (share == null ? MISSING : `${(100 * share).toFixed(1)}%`);

export const rounded = (number, digits) =>
  number.toLocaleString("en", { maximumSignificantDigits: digits });

/** In the label's units. */
export const amount = (number) =>
  number == null ? MISSING : rounded(number, Math.max(4, Math.min(Math.ceil(Math.log10(Math.abs(number))), 7)));

export function duration(ms) {
  if (ms == null) return MISSING;
  return ms >= 1000 ? `${rounded(ms / 1000, 3)} s` : `${rounded(ms, ms < 1 ? 2 : 3)} ms`;
}

export function shortened(text, length) {
  const characters = [...text];
  return characters.length > length ? `${characters.slice(0, length - 1).join("")}…` : text;
}

/** A stored label, which is null, a number, one class or a list of them. */
export function labelText(label) {
  if (typeof label === "number") return amount(label);
  return label === null ? "unlabelled" : [label].flat().join(", ") || "no label";
}

export const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

/** Someone's text within a message. */
export const quoted = (text) => JSON.stringify(shortened(text, 80));
