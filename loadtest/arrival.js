// Asks one model for one stored node at a time, at a fixed arrival rate. It writes nothing.
//
//   K6_NO_USAGE_REPORT=true k6 run -e MODEL=genn -e RATE=200 -e SECONDS=30 loadtest/arrival.js
//
// A script cannot turn off k6's usage report, hence the variable. See docs/guides/load-tests.md.

import exec from "k6/execution";
import http from "k6/http";
import { Gauge } from "k6/metrics";

const BASE = (__ENV.URL || "http://127.0.0.1:8000").replace(/\/+$/, "");
const PREDICT = BASE + (__ENV.MODEL ? `/v1/models/${__ENV.MODEL}/predict` : "/v1/predict");
const RATE = __ENV.RATE === "max" ? null : positive("RATE", 200);
const SECONDS = positive("SECONDS", 30);
const ENOUGH = RATE ? Math.min(RATE * SECONDS + 1, 256) : 8; // a model's queue holds 256
const CONNECTIONS = Math.ceil(positive("CONNECTIONS", ENOUGH));
const IDS_EACH = Math.min(Math.ceil(10000 / CONNECTIONS), 1000);
const CONNECT_SECONDS = 2;
const TIMEOUT_SECONDS = 60;
const MAY_LOSE = 0.01;
const KEY = (__ENV.FEWHOP_READ_KEY || __ENV.FEWHOP_API_KEY || "").split(",")[0].trim();
const HEADERS = { "Content-Type": "application/json", ...(KEY && { Authorization: `Bearer ${KEY}` }) };
const POST = { headers: HEADERS, timeout: TIMEOUT_SECONDS * 1000 };

const began = new Gauge("began");
const ended = new Gauge("ended");

const pace = RATE
  ? {
      executor: "constant-arrival-rate",
      rate: Math.ceil(RATE * 1000), // k6 takes only whole numbers, and a teacher may manage 2.5
      timeUnit: "1000s",
      preAllocatedVUs: CONNECTIONS,
    }
  : { executor: "constant-vus", vus: CONNECTIONS };

export const options = {
  scenarios: {
    connect: {
      executor: "per-vu-iterations",
      exec: "connect",
      vus: CONNECTIONS,
      maxDuration: `${CONNECT_SECONDS}s`,
      gracefulStop: "0s",
    },
    load: {
      ...pace,
      startTime: `${CONNECT_SECONDS}s`,
      duration: `${SECONDS}s`,
      gracefulStop: `${TIMEOUT_SECONDS + 1}s`, // so that each request is answered or has failed
    },
  },
  // Only a threshold makes k6 keep a scenario's figures apart.
  thresholds: {
    "http_req_duration{scenario:load}": [],
    "http_req_failed{scenario:load}": [`rate<=${MAY_LOSE}`],
    "dropped_iterations{scenario:load}": [`count<=${MAY_LOSE * RATE * SECONDS}`],
  },
  discardResponseBodies: true,
  setupTimeout: "5m",
  summaryTrendStats: ["med", "p(99)", "max"],
  systemTags: ["scenario"],
};

function positive(name, otherwise) {
  const value = Number(__ENV[name] || otherwise);
  if (!(value > 0 && Number.isFinite(value))) {
    throw new Error(`${name} must be a positive number, not "${__ENV[name]}".`);
  }
  return value;
}

function ask(method, url, body) {
  const apart = { responseType: "text", timeout: "4m", tags: { scenario: "connect" } };
  const reply = http.request(method, url, body, { ...POST, ...apart });
  if (reply.status !== 200) {
    const remedy = `${reply.error}. Start the service, or name it with -e URL=http://HOST:PORT.`;
    exec.test.abort(`${method} ${url}: ${reply.status ? reply.body : remedy}`);
  }
  return reply.json();
}

function sampleBodies() {
  const { ids } = ask("GET", `${BASE}/v1/graph/sample?limit=${IDS_EACH}`);
  if (!ids.length) exec.test.abort(`The graph at ${BASE} has no nodes to ask for.`);
  return ids.map((id) => JSON.stringify({ nodes: [id] }));
}

export function setup() {
  const { model } = ask("POST", PREDICT, sampleBodies()[0]);
  began.add(Date.now() / 1000 + CONNECT_SECONDS);
  return { model };
}

let bodies;
let turn = 0;

// Each connection draws its own ids, since k6 would copy all of setup's to every one of them.
export function connect() {
  bodies = sampleBodies();
}

export default function () {
  if (!bodies) connect();
  http.post(PREDICT, bodies[turn++ % bodies.length], POST);
}

export function teardown() {
  ended.add(Date.now() / 1000);
}

export function handleSummary({ metrics, setup_data }) {
  if (!setup_data) return { stdout: "" };
  const values = (name) => metrics[name]?.values ?? {};
  const { med = 0, "p(99)": p99 = 0, max = 0 } = values("http_req_duration{scenario:load}");
  const { passes: failed = 0, fails: answered = 0 } = values("http_req_failed{scenario:load}");
  const { count: dropped = 0 } = values("dropped_iterations{scenario:load}");
  const summary = {
    answered,
    failed,
    dropped,
    p50: med / 1000,
    p99: p99 / 1000,
    began: values("began").value,
    ended: values("ended").value,
  };
  const text =
    `${setup_data.model}, ${RATE ? `${RATE} requests a second` : "flat out"} for ${SECONDS} s: ` +
    `${answered} answered, ${failed} failed, ${dropped} dropped\n` +
    `p50 ${med.toFixed(2)} ms, p99 ${p99.toFixed(2)} ms, max ${max.toFixed(2)} ms\n`;
  return { stdout: __ENV.FORMAT === "json" ? JSON.stringify(summary) : text };
}
