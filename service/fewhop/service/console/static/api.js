// Calls to the service. Paths are relative to the page, so it works under any prefix.

import { askForKey, authorization } from "./key.js";

/** The page's last write, which every later read waits for. */
let written = null;
/** A change that got no answer. It may be stored, so a retry carries the same key. */
let unanswered = null;

async function send(path, body, headers = {}) {
  const options = {
    headers: { ...(body && { "Content-Type": "application/json" }), ...authorization(), ...headers },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  };
  const response = await fetch(path, options).catch(() => {
    throw new Error("The service did not answer. Check that it is running, and try again.");
  });
  const content = await response.json().catch(() => null);
  if (response.ok && content) return { content, headers: response.headers };
  const message = content?.error?.message ?? `${path} gave status ${response.status}, and no JSON.`;
  const code = content?.error?.code;
  if (code === "unauthorized" || code === "forbidden") {
    const entered = askForKey(message);
    // A change is not sent again by itself, since the page may have moved on by then.
    if (!headers["Idempotency-Key"]) return entered.then(() => send(path, body, headers));
  }
  throw Object.assign(new Error(message), { code });
}

const get = async (path) => (await send(path)).content;

/** `ask(version)`, at or after the last write unless the store's versions have started again. */
async function afterWrite(ask) {
  const last = written;
  try {
    return (await ask(last?.version)).content;
  } catch (error) {
    if (error.code !== "version_not_reached") throw error;
    if ((await get("v1/graph")).graph_epoch === last.epoch) throw error;
    if (written === last) written = null;
    return afterWrite(ask);
  }
}

const read = (path, body) =>
  afterWrite((version) => send(path, { ...body, min_graph_version: version }));

export const models = () => get("v1/models");

export const report = () => get("v1/report");

export const graph = () => afterWrite((version) => send(`v1/graph?min_graph_version=${version ?? 0}`));

/** Undefined if none was drawn. Several are asked for, since removed nodes leave gaps. */
export const randomId = async () => (await get("v1/graph/sample?limit=50")).ids[0];

export const neighborhood = (id, assume) => read("v1/console/neighborhood", { nodes: [id], assume });

export const predict = (model, body) => read(`v1/models/${encodeURIComponent(model)}/predict`, body);

export async function store(change) {
  const text = JSON.stringify(change);
  // Not randomUUID, which browsers withhold from a page on plain HTTP.
  const fresh = `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  if (unanswered?.text !== text) unanswered = { text, key: fresh };
  const { content, headers } = await send("v1/graph/changes", change, { "Idempotency-Key": unanswered.key });
  unanswered = null;
  written = { version: content.graph_version, epoch: headers.get("Graph-Epoch") };
  return written.version;
}
