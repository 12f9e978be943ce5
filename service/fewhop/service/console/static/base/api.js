// Calls to the service. Paths are relative to the page, so it works under any prefix.

import { capitalized } from "./format.js";
import { askForKey, key } from "./key.js";
import { same } from "./state.js";

/** The page's last write, which every later read waits for. */
let written = null;
/** A change that got no answer. It may be stored, so a retry carries the same key. */
let unanswered = null;

function silence() {
  throw new Error("The service did not answer. Check that it is running, and try again.");
}

/** `place` is the part of the request at fault. The reader never saw that, so the message omits it. */
function refusal({ code, message }, status) {
  let [, place = "", reason] = /^(?:([\w.[\]]+): )?(.*)$/s.exec(message);
  if (code === "unknown_node") reason = reason.replace(/[^.]*\.$/, " Check its spelling.");
  return Object.assign(new Error(capitalized(reason)), { code, place, status, whole: message });
}

async function send(path, body, headers = {}) {
  const response = await fetch(path, {
    headers: { ...(body && { "Content-Type": "application/json" }), ...(key && { Authorization: `Bearer ${key}` }), ...headers },
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  }).catch(silence);
  if (response.ok) return response;
  const error = (await response.json().catch(() => null))?.error ?? { message: `The service gave status ${response.status}.` };
  if (error.code === "unauthorized" || error.code === "forbidden") {
    const entered = askForKey(error.message);
    // A change is not sent again by itself, since the page may have moved on by then.
    if (!headers["Idempotency-Key"]) return entered.then(() => send(path, body, headers));
  }
  throw refusal(error, response.status);
}

const json = async (path, body) => (await send(path, body)).json().catch(silence);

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

const read = (path, body) =>
  afterWrite((version) => json(path, { ...body, min_graph_version: version }));

export const releaseNumber = async () => (await json("v1/console/release")).release;

export const models = () => json("v1/models");

export const report = () => json("v1/report");

export const reportPage = async () => (await send("v1/report.html")).text();

export const openapi = () => json("openapi.json");

export const graph = () => afterWrite((version) => json(`v1/graph?min_graph_version=${version ?? 0}`));

/** Undefined if none was drawn. Several are asked for, since removed nodes leave gaps. */
export const randomId = async () => (await json("v1/graph/sample?limit=50")).ids[0];

export const neighborhood = (id, assume) => read("v1/console/neighborhood", { nodes: [id], assume });

export const timeline = (body) => read("v1/console/timeline", body);

export const predict = (model, body) => read(`v1/console/models/${encodeURIComponent(model)}/predict`, body);

export const mayBeStored = (change) => same(unanswered?.change, change);

export async function store(change) {
  // Not randomUUID, which browsers withhold from a page on plain HTTP.
  const fresh = `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  if (!mayBeStored(change)) unanswered = { change, key: fresh };
  const response = await send("v1/graph/changes", change, { "Idempotency-Key": unanswered.key }).catch((error) => {
    if (error.status < 500) unanswered = null;
    throw error;
  });
  const { graph_version: version } = await response.json().catch(silence);
  unanswered = null;
  written = { version, epoch: response.headers.get("Graph-Epoch") };
  return version;
}
