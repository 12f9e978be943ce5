// Puts a request to every model, and keeps only the answers to the latest one.
// An answer is `{ now, before, timing, runs, error }`. `before` is the reply without the what-if.

import * as api from "../base/api.js";
import { same, state, update } from "../base/state.js";

export const TEACHER = "teacher";
/** So many scores that a class which is shown after an edge also has one from before it. */
const MOST_SCORES = 1000;
/** One time of under a millisecond is mostly noise, so a quick model is asked this many times. */
const RUNS = 5;
const QUICK_MS = 50;

/** By model, the end of its last request. */
const queues = new Map();
/** By model, its last `{ request, reply }` with no what-if, which a slow one should not repeat. */
const baselines = new Map();

/** The default student first, and the teacher last. */
export function inOrder({ models, default_model: first }) {
  const rank = (model) => (model === first ? 0 : model === TEACHER ? 2 : 1);
  return Object.keys(models).sort((a, b) => rank(a) - rank(b));
}

/** `baseline` is the same request without its what-if. With `lingers`, each card stays until its next answer. */
export async function score(request, baseline, lingers = false) {
  const models = inOrder(state.release);
  const round = { request, baseline, release: state.release, answers: new Map(models.map((model) => [model, { lingers }])) };
  update({ answers: round.answers });
  // In turn and the teacher last, so that no model's time includes another's work.
  for (const teachers of [false, true]) {
    const group = models.filter((model) => (model === TEACHER) === teachers);
    for (const step of [ask, time]) for (const model of group) await queue(round, model, step);
  }
}

/** Resolves once the default student has answered the request that was just made. */
export const firstAnswer = () => queues.get(inOrder(state.release)[0]);

const isLatest = (round) => round.answers === state.answers;

const show = (round) => isLatest(round) && update({ answers: round.answers });

// The service finishes a request even if it is aborted. So each model is sent one at a time,
// and the questions that were replaced while it worked are never sent.
function queue(round, model, step) {
  const run = async () => {
    const answer = round.answers.get(model);
    if (!isLatest(round) || answer.error) return;
    await step(round, model, answer).catch((error) => (answer.error = error.message));
    show(round);
  };
  queues.set(model, (queues.get(model) ?? Promise.resolve()).then(run).catch(reportError));
  return queues.get(model);
}

async function predict({ release }, model, request) {
  const allScores = !release.ranking && { top_k: Math.min(release.classes.length || 1, MOST_SCORES) };
  const reply = await api.predict(model, { ...request, ...allScores });
  if (reply.release !== release.release) throw new Error(`Release ${reply.release} answered, in place of ${release.release}.`);
  return reply;
}

async function ask(round, model, answer) {
  const now = await predict(round, model, { ...round.request, explain: true });
  // On linked tables an explanation takes many runs of the network, which are not the model's time.
  const timed = round.release.tables ? await predict(round, model, round.request) : now;
  Object.assign(answer, { now, timing: timed.timing_ms, runs: 1 });
  const request = [round.baseline, now.release, now.graph_version, state.graph?.graph_epoch];
  if (same(round.request, round.baseline)) return baselines.set(model, { request, reply: now });
  if (!isLatest(round)) return;
  if (!same(baselines.get(model)?.request, request)) {
    show(round);
    baselines.set(model, { request, reply: await predict(round, model, round.baseline) });
  }
  answer.before = baselines.get(model).reply;
}

async function time(round, model, answer) {
  if (answer.timing.total > QUICK_MS) return;
  const timings = [answer.timing];
  while (timings.length < RUNS && isLatest(round)) {
    timings.push((await predict(round, model, round.request)).timing_ms);
  }
  timings.sort((a, b) => a.total - b.total);
  Object.assign(answer, { timing: timings[timings.length >> 1], runs: timings.length });
}
