// The Store button: it says what it will write, asks about what looks like a slip, and says what it wrote.
//
// Until a write has had an answer, every further attempt carries its idempotency key, even if the form was
// edited in between. So the store takes at most one of them. An attempt is `{ body, lines, source }`.
//
// Each kind of form gives a `writer`, which has these functions:
// - `plan(form, around)` gives `{ change, what, lines, source }`. `what` is for the button, and is empty if there
//   is nothing to write. `lines` say it in full. `source` is whatever `stored` needs. `around` may be undefined.
// - `check(form)` gives `around`, what the service says of the form, or throws a problem.
// - `doubts(form, around)` gives what the reader must agree to first, each as `{ field, message, consent }`.
// - `stored(source)` takes what was written out of the form.
// - `current()` gives the last `around`, if it is still about the form.
// - `successor()` gives the control that gets the focus when the button goes.

import * as api from "../base/api.js";
import { $, fill, html, say } from "../base/dom.js";
import { problem } from "../base/problem.js";
import { keep, recall } from "../base/session.js";
import { state, update, watch, whileBusy } from "../base/state.js";

/** A write that the store has no receipt for after so long is no longer on its way. */
const GIVE_UP_MS = 10 * 60_000;

let writer;

/** It is kept before it is sent, since the page may be loaded again while it waits. */
function setUnconfirmed(write) {
  keep("unconfirmed", write);
  update({ unconfirmed: write });
}

function settle(key, attempt, version) {
  if (state.unconfirmed?.key !== key) return; // a look-up and a retry have both found it
  setUnconfirmed(null);
  writer.stored(attempt.source);
  update({ receipt: { lines: attempt.lines, version }, problem: null });
}

/** Which attempt the store has under `key`. Sent again it writes nothing, and the others are refused. */
async function storedAttempt({ key, attempts }) {
  for (const attempt of attempts.slice(1)) {
    try {
      await api.store(JSON.parse(attempt.body), key);
      return attempt;
    } catch (error) {
      if (error.code !== "idempotency_key_reused") throw error;
    }
  }
  return attempts[0];
}

/** Ask the store about the write whose reply was lost. Returns whether it has it. */
async function lookUp(write) {
  const version = await api.storedVersion(write.key);
  if (version !== null) settle(write.key, await storedAttempt(write), version);
  return version !== null;
}

async function send({ change, lines, source }) {
  const earlier = state.unconfirmed;
  // Not randomUUID, which browsers withhold from a page on plain HTTP.
  const key = earlier?.key ?? `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  const attempt = { body: JSON.stringify(change), lines, source };
  const others = (earlier?.attempts ?? []).filter(({ body }) => body !== attempt.body);
  setUnconfirmed({ key, sent: Date.now(), attempts: [...others, attempt] });
  try {
    settle(key, attempt, await api.store(change, key));
  } catch (error) {
    // A refusal rules out this attempt, but not an earlier one.
    if (error.code && error.status < 500) setUnconfirmed(earlier);
    if (error.code !== "idempotency_key_reused" || !(await lookUp(earlier))) throw error;
  }
}

/** `agreed` holds the doubts that the reader has dismissed, each as JSON. */
async function checkAndSend(form, agreed) {
  if (state.unconfirmed && (await lookUp(state.unconfirmed))) return;
  const around = await writer.check(form);
  if (state.receipt) return; // a look-up that was already on its way has found the earlier attempt
  const doubt = writer.doubts(form, around).find((each) => !agreed.includes(JSON.stringify(each)));
  if (doubt) {
    throw problem(doubt.field, doubt.message, { text: doubt.consent, run: () => store([...agreed, JSON.stringify(doubt)]) });
  }
  await send(writer.plan(form, around));
}

async function store(agreed = []) {
  if (state.storing) return;
  const { form } = state;
  update({ storing: true, problem: null, receipt: null });
  try {
    await whileBusy(() => checkAndSend(form, agreed));
  } catch (error) {
    update({ problem: error.field && form === state.form ? error : problem("store", error.message) });
  } finally {
    update({ storing: false });
    if (!state.problem || state.problem.field === "store") $("outcome").scrollIntoView({ block: "nearest" });
  }
}

async function followUp({ unconfirmed: write, storing }) {
  if (!write || storing) return;
  try {
    const found = await lookUp(write);
    if (!found && state.unconfirmed === write && Date.now() - write.sent > GIVE_UP_MS) setUnconfirmed(null);
  } catch {} // the page goes on saying that it does not know, and asks again at the next poll
}

const items = (lines) => lines.map((line) => html("li", {}, line));

function lead(what, { storing, unconfirmed }) {
  if (!what) return unconfirmed ? null : "What you try is not written until you store it.";
  if (storing) return "Storing:";
  return unconfirmed ? "Store will write this, unless the earlier attempt arrived:" : "Not written yet. Store will write:";
}

function showPlan({ form, storing }) {
  const { what, lines } = writer.plan(form, writer.current());
  if (!what && document.activeElement === $("store")) writer.successor().focus();
  $("store").hidden = !what;
  $("store").ariaDisabled = storing;
  fill($("store"), storing ? "Storing…" : `Store ${what}`);
  say($("store-note"), lead(what, state));
  fill($("plan"), what ? items(lines) : null);
}

function showOutcome({ receipt, unconfirmed, storing }) {
  const report = (kind, text, lines) => html("div", { class: kind }, html("p", {}, text), html("ul", { class: "lines" }, items(lines)));
  say($("outcome"),
    receipt && report("success", `Stored as graph version ${receipt.version}:`, receipt.lines),
    unconfirmed && !storing && report("warning", "This may or may not be stored. The page keeps asking, and storing it again is safe.", unconfirmed.attempts.at(-1).lines));
}

export function watchStore(formWriter) {
  writer = formWriter;
  state.unconfirmed = recall("unconfirmed");
  $("store").onclick = () => store();
  watch(["form", "shown", "storing", "unconfirmed"], () => state.release && showPlan(state));
  watch(["release", "receipt", "storing", "unconfirmed"], showOutcome);
  watch(["graph"], followUp);
}
