// A control for each kind of column. Each takes the column, its value and `set(value)`, where
// null is missing. What is not of the kind is passed on as typed, for the service to explain.

import { html, name } from "./dom.js";
import { count, lines } from "./format.js";

const MOST_OPTIONS = 200;
const MOST_CHECKBOXES = 12;
let lists = 0;

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

const number = (text) => (DECIMAL.test(text) && Number.isFinite(Number(text)) ? Number(text) : text);

const vector = (text) =>
  text.split(/[\s,[\]]+/).filter(Boolean).map((part) => (part === "null" ? null : number(part)));

function typed(tag, value, placeholder, parse, set) {
  const input = () => set(control.value.trim() ? parse(control.value.trim()) : null);
  const control = html(tag, { placeholder, autocomplete: "off", autocapitalize: "off", spellcheck: false, on: { input } });
  control.value = value ?? "";
  return control;
}

function choice(options, value, set) {
  const values = [...new Set([null, ...options, value])];
  const control = html("select", { on: { change: () => set(values[control.selectedIndex]) } },
    values.map((each) => html("option", {}, each === null ? "missing" : String(each))));
  control.selectedIndex = values.indexOf(value);
  return control;
}

function searchable(categories, value, set) {
  const list = html("datalist", { id: `categories-${lists++}` });
  const control = typed("input", value, `One of ${count(categories.length)}`, String, set);
  const suggest = () => {
    const found = categories.filter((each) => each.toLowerCase().includes(control.value.toLowerCase()));
    list.replaceChildren(...found.slice(0, MOST_OPTIONS).map((each) => html("option", { value: each })));
  };
  control.setAttribute("list", list.id);
  for (const event of ["focus", "input"]) control.addEventListener(event, suggest);
  return [control, list];
}

function checkboxes(column, value, set, row) {
  const chosen = new Set(listed(value));
  // With no box ticked, a set may be missing or empty, and models tell those apart.
  const missing = html("span", { class: "note" }, value === null && "missing");
  const box = (member) => {
    const change = ({ target }) => {
      chosen[target.checked ? "add" : "delete"](member);
      missing.remove();
      set([...chosen]);
    };
    const checked = chosen.has(member) ? "" : null;
    return html("label", {}, html("input", { type: "checkbox", checked, on: { change } }), name(member));
  };
  return html("div", { class: "field", role: "group", "aria-label": column.name, "data-field": fieldOf(column.name, row) },
    name(column.name),
    html("div", { class: "members" }, [...new Set([...column.categories, ...chosen])].map(box), missing));
}

const listed = (value) => (value === null ? [] : [value].flat().map(String));

const CONTROLS = {
  number: (_, value, set) => typed("input", value, "missing", number, set),
  id: ({ table }, value, set) => typed("input", value, table ? `An id of ${table}` : "", String, set),
  time: (_, value, set) => typed("input", value, "2024-12-31 23:59", String, set),
  date: (_, value, set) => typed("input", value, "2024-12-31", String, set),
  text: (_, value, set) => typed("textarea", value, "missing", String, set),
  boolean: (_, value, set) => choice([true, false], value, set),
  category: ({ categories }, value, set) =>
    (categories.length > MOST_OPTIONS ? searchable : choice)(categories, value, set),
  vector: ({ length }, value, set) =>
    typed("input", listed(value).join(", "), `${count(length)} numbers`, vector, set),
  set: ({ categories }, value, set) =>
    typed("textarea", listed(value).join("\n"), value ? "none" : `One to a line, such as ${categories[0]}`, lines, set),
};

/** The `data-field` of a column's control. `row` is a number that tells the forms of several rows apart. */
export const fieldOf = (column, row = "") => `column${row} ${column}`;

/** Whether a message of the service's is about this column. It cuts a long name short. */
export const isAbout = (message, column) => message.startsWith(`Column ${JSON.stringify(column).slice(0, 77)}`);

export function field(column, value, set, row) {
  if (column.kind === "set" && column.categories.length <= MOST_CHECKBOXES) return checkboxes(column, value, set, row);
  const parts = [CONTROLS[column.kind](column, value, set)].flat();
  parts[0].dataset.field = fieldOf(column.name, row);
  return html("label", { class: "field" }, name(column.name), parts);
}
