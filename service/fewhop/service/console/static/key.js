// The key of a service that asks for one. It is kept for this tab alone.

import { $, fill, onSubmit } from "./dom.js";

const STORED = "fewhop-key";
let key = "";
try {
  key = sessionStorage.getItem(STORED) ?? "";
} catch {} // a browser may forbid storage, and the key then lasts until the page is left

/** While the form is open: resolves once a key has been entered. */
let entered = null;

export const authorization = () => (key ? { Authorization: `Bearer ${key}` } : {});

/** Ask for another key, once for all the calls that were refused. */
export function askForKey(reason) {
  return (entered ??= new Promise((resolve) => {
    fill($("key-note"), key ? reason : "This service needs its API key, or its read-only key.");
    $("key").hidden = false;
    $("key-value").focus();
    $("key").addEventListener("submit", resolve, { once: true });
  }));
}

onSubmit($("key"), () => {
  key = $("key-value").value.trim();
  [$("key-value").value, $("key").hidden, entered] = ["", true, null];
  try {
    sessionStorage.setItem(STORED, key);
  } catch {}
});
