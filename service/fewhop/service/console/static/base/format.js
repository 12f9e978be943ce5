// Numbers and values as text.

const MISSING = "–";
const MOST_LISTED = 8;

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

/** How long before a time something was. */
export function lapse(ms) {
  const [unit, length] = [["d", 864e5], ["h", 36e5], ["min", 6e4]].find(([, length]) => ms >= 2 * length) ?? ["s", 1e3];
  return ms < 1e3 ? "just then" : `${count(Math.round(ms / length))} ${unit} before`;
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

/** A stored value of any kind. */
export const valueText = (value) => (value === null ? "missing" : shortened([value].flat().join(", "), 200));

export const capitalized = (text) => text.replace(/^./, (first) => first.toUpperCase());

export const lines = (text) => text.split("\n").map((line) => line.trim()).filter(Boolean);

/** Someone's text within a message. */
export const quoted = (text) => JSON.stringify(shortened(text, 80));

/** Such as "a, b and c". A long list ends in how many more there are. */
export function listed(texts, type = "conjunction") {
  const rest = texts.length - MOST_LISTED;
  const shown = rest > 1 ? [...texts.slice(0, MOST_LISTED), `${count(rest)} more`] : texts;
  return new Intl.ListFormat("en-GB", { type }).format(shown);
}

/** Someone's value of any kind, within a message. */
export const writtenValue = (value) => (typeof value === "string" ? quoted(value) : shortened(JSON.stringify(value), 80));

/** What the Map `values` holds for `columns`, and what it lacks, as the end of a sentence. */
export function withValues(columns, values) {
  const given = columns.filter((column) => values.has(column)).map((column) => `${column} ${writtenValue(values.get(column))}`);
  const missing = columns.filter((column) => !values.has(column));
  if (!given.length) return " with no values";
  return ` with ${listed(given)}${missing.length ? `, but no ${listed(missing, "disjunction")}` : ""}`;
}
