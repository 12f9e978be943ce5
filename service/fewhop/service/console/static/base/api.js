// Calls to the service. Paths are relative to the page, so it works under any prefix.

import { capitalized } from "./format.js";
import { askForKey, key } from "./key.js";
import { queryOf, task } from "./task.js";

/** How long a reply is waited for. A deep teacher may need far longer than anything else. */
const [PATIENCE_MS, MODEL_PATIENCE_MS] = [30_000, 300_000];

/** The page's last write, which every later read waits for. */
let written = null;

function silence() {
  throw new Error("The service did not answer. Check that it is running, and try again.");
}

/** The console never stores with `extend` or `at`, so it does not pass on the advice to. */
export const inOwnWords = (reason) => reason
  .replace(/If it is meant to be a new (\w+), say "extend": true\.$/, "Only the API can add a $1.")
  .replace(/ If it is right, give the change an at.*/, "");

/** `place` is the part of the request at fault. The reader never saw that, so the message omits it. */
function refusal({ code, message }, status) {
  let [, place = "", reason] = /^(?:([\w.[\]]+): )?(.*)$/s.exec(message);
  if (code === "unknown_node") reason = reason.replace(/[^.]*\.$/, " Check its spelling.");
  return Object.assign(new Error(capitalized(inOwnWords(reason))), { code, place, status, whole: message });
}

/** The whole reply, as `{ response, text }`. */
async function fetchWithin(patience, path, options) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), patience);
  try {
    const response = await fetch(path, { ...options, signal: controller.signal });
    return { response, text: await response.text() };
  } catch {
    return silence();
  } finally {
    clearTimeout(timer);
  }
}

/** Null for what is not JSON, such as a proxy's own page. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

async function send(path, { body, idempotencyKey, patience = PATIENCE_MS } = {}) {
  const reply = await fetchWithin(patience, path, {
    headers: {
      ...(body && { "Content-Type": "application/json" }),
      ...(key && { Authorization: `Bearer ${key}` }),
      ...(idempotencyKey && { "Idempotency-Key": idempotencyKey }),
    },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  });
  const { ok, status } = reply.response;
  if (ok) return reply;
  const error = parsed(reply.text)?.error ?? { message: `The service gave status ${status}.` };
  if (error.code === "unauthorized" || error.code === "forbidden") {
    const entered = askForKey(error.message, { optional: Boolean(idempotencyKey) });
    // A change is not sent again by itself, since the page may have moved on by then.
    if (!idempotencyKey) return entered.then(() => send(path, { body, patience }));
  }
  throw refusal(error, status);
}

const json = async (path, options) => parsed((await send(path, options)).text) ?? silence();

/** `ask(version)`, at or after the last write unless the store's versions have started again. */
async function afterWrite(ask) {
  const last = written;
  try {
    return await ask(last?.version);
  } catch (error) {
    if (error.code !== "version_not_reached") throw error;
    if ((await json("v1/graph")).graph_epoch === last.epoch) throw error;
    if (written === last) written = null;
    return afterWrite(ask);
  }
}

const read = (path, body, patience) =>
  afterWrite((version) => json(path, { body: { ...body, task, min_graph_version: version }, patience }));

export const tasks = async () => (await json("v1/tasks")).tasks;

export const models = () => json(`v1/models${queryOf(task)}`);

export const report = () => json(`v1/report${queryOf(task)}`);

export const reportPage = async () => (await send(`v1/report.html${queryOf(task)}`)).text;

export const openapi = () => json("openapi.json");

export const graph = () => afterWrite((version) => json(`v1/graph?min_graph_version=${version ?? 0}`));

/** Undefined if none was drawn. Several are asked for, since removed nodes leave gaps. */
export const randomId = async (table) => (await json(`v1/graph/sample?${new URLSearchParams({ limit: 50, task, ...(table && { table }) })}`)).ids[0];

export const neighborhood = (id, assume) => read("v1/console/neighborhood", { nodes: [id], assume });

/** On the server's clock, by which a change is stored. */
export const now = async () => (await json("v1/console/now")).now;

export const timeline = (body) => read("v1/console/timeline", body);

export const predict = (model, body) => read(`v1/console/models/${encodeURIComponent(model)}/predict`, body, MODEL_PATIENCE_MS);

/** Returns the graph version. However often a change is sent with one key, it is written once. */
export async function store(change, idempotencyKey) {
  const { response, text } = await send("v1/graph/changes", { body: change, idempotencyKey });
  const { graph_version: version } = parsed(text) ?? silence();
  written = { version, epoch: response.headers.get("Graph-Epoch") };
  return version;
}

/** The graph version of the change that was sent with this key, or null if the store has none. */
export async function storedVersion(idempotencyKey) {
  const { graph_version: version, graph_epoch: epoch } = await json(`v1/console/receipts/${idempotencyKey}`);
  if (version !== null) written = { version, epoch };
  return version;
}
