// Keeps the state's release and graph as the service has them, through promotions and outages.

import * as api from "../base/api.js";
import { assignColors } from "../base/colors.js";
import { state, update } from "../base/state.js";

const POLL_MS = 3000;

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
  // Two workers may differ for a moment, and another call may have come first.
  if (release.release !== report.release || release.release === state.release?.release) return;
  assignColors(release);
  update({ release, report, answers: new Map() });
}

export async function follow() {
  if (!document.hidden || !state.release) await refresh();
  setTimeout(follow, POLL_MS);
}
