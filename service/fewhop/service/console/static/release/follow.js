// Keeps the state's release and graph as the service has them, through promotions and outages.

import * as api from "../base/api.js";
import { assignColors } from "../base/colors.js";
import { state, update } from "../base/state.js";
import { settle } from "../base/task.js";

const POLL_MS = 3000;
let prepare, prepared;

export async function refresh() {
  try {
    // The list of tasks is short, while /v1/models may run to megabytes.
    const [tasks, graph] = await Promise.all([api.tasks(), api.graph()]);
    const { release, problem } = settle(tasks);
    update({ tasks });
    if (problem) throw new Error(problem);
    if (release !== state.release?.release) await load();
    update({ graph, away: null });
  } catch (error) {
    update({ away: error.message });
  }
}

async function load() {
  const [release, report] = await Promise.all([api.models(), api.report()]);
  await (prepared ??= prepare(release));
  // Two workers may differ for a moment, and another call may have come first.
  if (release.release !== report.release || release.release === state.release?.release) return;
  assignColors(release);
  update({ release, report, answers: new Map() });
}

/** `first(release)` builds the page, before any release is in the state. */
export function follow(first) {
  prepare = first;
  poll();
}

async function poll() {
  if (!document.hidden || !state.release) await refresh();
  setTimeout(poll, POLL_MS);
}
