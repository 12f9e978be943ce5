// The key of a service that asks for one. It is kept for this tab alone, and all the pages share it.

import { button, fill, html, onSubmit } from "./dom.js";

const STORED = "fewhop-key";
export let key = "";
try {
  key = sessionStorage.getItem(STORED) ?? "";
} catch {} // a browser may forbid storage, and the key then lasts until the page is left

const note = html("p", { id: "key-note", role: "alert" });
const input = html("input", {
  type: "password", "aria-label": "Key", placeholder: "Key", pattern: "\\s*[!-~]+\\s*", required: "", autocomplete: "off",
});
const cancel = button({ class: null }, close, "Not now");
const form = html("form", { id: "key", class: "panel" },
  note, html("div", { class: "row" }, input, html("button", { class: "primary" }, "Use this key"), cancel));

/** While the form is open: resolves once a key has been entered. */
let entered = null;

/** Ask for another key, once for all the calls that were refused. It is `optional` while none of them waits for it. */
export function askForKey(reason, { optional }) {
  cancel.hidden = !optional || (form.isConnected && cancel.hidden);
  return (entered ??= new Promise((resolve) => {
    fill(note, key ? reason : "This service needs its API key, or its read-only key.");
    document.querySelector("header").after(form);
    input.focus({ preventScroll: true }); // the form keeps to the top of the screen
    form.addEventListener("submit", resolve, { once: true });
  }));
}

function close() {
  [input.value, entered] = ["", null];
  form.remove();
}

onSubmit(form, () => {
  key = input.value.trim();
  close();
  try {
    sessionStorage.setItem(STORED, key);
  } catch {}
});
