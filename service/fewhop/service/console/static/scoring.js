// Puts each question to every model, and keeps only the answers to the latest one.

import * as api from "./api.js";
import { asRequest } from "./question.js";

export const TEACHER = "teacher";
/** So many scores that a class which is shown after an edge also has one from before it. */
const MOST_SCORES = 1000;
/** One time of under a millisecond is mostly noise, so a quick model is asked this many times. */
const RUNS = 5;
const QUICK_MS = 50;

export class Scoring {
  /** By model: `{ now, before, timing, runs, error }`. `before` is the reply without the tried edges. */
  #answers = new Map();
  #question = null;
  /** By model, the end of its last request. */
  #queues = new Map();
  #models;
  #topK;
  #show;

  constructor(release, show) {
    this.#models = Object.keys(release.models);
    this.#topK = Math.min(release.classes.length, MOST_SCORES);
    this.#show = show;
  }

  async ask(question) {
    const same = question.subject === this.#question?.subject;
    const kept = (model) => (same ? this.#answers.get(model).before : undefined);
    this.#answers = new Map(this.#models.map((model) => [model, { before: kept(model) }]));
    this.#question = question;
    this.#show(this.#answers, question);
    // In turn and the teacher last, so that no model's time includes another's work.
    const students = this.#models.filter((model) => model !== TEACHER);
    for (const group of [students, this.#models.filter((model) => model === TEACHER)]) {
      for (const model of group) await this.#queue(model, question, this.#score);
      for (const model of group) await this.#queue(model, question, this.#time);
    }
  }

  // The service finishes a request even if it is aborted. So each model is sent one at a time,
  // and the questions that were replaced while it worked are never sent.
  #queue(model, question, step) {
    const run = async () => {
      if (question !== this.#question) return;
      const answer = this.#answers.get(model);
      const predict = (asked, explain = false) =>
        api.predict(model, { ...asRequest(asked), top_k: this.#topK, explain });
      await step.call(this, question, answer, predict).catch((error) => (answer.error = error.message));
      if (question === this.#question) this.#show(this.#answers, question);
    };
    const next = (this.#queues.get(model) ?? Promise.resolve()).then(run).catch(reportError);
    this.#queues.set(model, next);
    return next;
  }

  async #score(question, answer, predict) {
    const now = await predict(question, true);
    Object.assign(answer, { now, timing: now.timing_ms, runs: 1 });
    if (!question.tried.length) answer.before = now;
    if (question !== this.#question || answer.before?.graph_version === now.graph_version) return;
    answer.before = undefined;
    this.#show(this.#answers, question);
    answer.before = await predict({ ...question, tried: [] });
  }

  async #time(question, answer, predict) {
    if (answer.error || answer.timing.total > QUICK_MS) return;
    const timings = [answer.timing];
    while (timings.length < RUNS && question === this.#question) {
      timings.push((await predict(question)).timing_ms);
    }
    timings.sort((a, b) => a.total - b.total);
    Object.assign(answer, { timing: timings[timings.length >> 1], runs: timings.length });
  }
}
