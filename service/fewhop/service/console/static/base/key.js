// The key of a service that asks for one. It is kept for this tab alone, and all the pages share it.

import { fill, html, onSubmit } from "./dom.js";

const STORED = "fewhop-key";
export let key = "";
try {
  key = sessionStorage.getItem(STORED) ?? "";
} catch {} // a browser may forbid storage, and the key then lasts until the page is left

const note = html("p", { id: "key-note", role: "alert" });
const input = html("input", {
  type: "password", "aria-label": "Key", placeholder: "Key", pattern: "\\s*[!-~]+\\s*", required: "", autocomplete: "off",
});
const form = html("form", { id: "key", class: "panel" },
  note, html("div", { class: "row" }, input, html("button", { class: "primary" }, "Use this key")));

/** While the form is open: resolves once a key has been entered. */
let entered = null;

/** Ask for another key, once for all the calls that were refused. */
export function askForKey(reason) {
  return (entered ??= new Promise((resolve) => {
    fill(note, key ? reason : "This service needs its API key, or its read-only key.");
    document.querySelector("header").after(form);
    input.focus();
    form.addEventListener("submit", resolve, { once: true });
  }));
}

onSubmit(form, () => {
  [key, input.value, entered] = [input.value.trim(), "", null];
  form.remove();
  try {
    sessionStorage.setItem(STORED, key);
  } catch {}
});
