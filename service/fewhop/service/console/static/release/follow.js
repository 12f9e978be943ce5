// Keeps the state's release and graph as the service has them, through promotions and outages.

import * as api from "../base/api.js";
import { assignColors } from "../base/colors.js";
import { state, update } from "../base/state.js";

const POLL_MS = 3000;
let prepare, prepared;

export async function refresh() {
  try {
    const [number, graph] = await Promise.all([api.releaseNumber(), api.graph()]);
    if (number !== state.release?.release) await load();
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
