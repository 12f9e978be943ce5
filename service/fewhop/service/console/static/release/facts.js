// The header: what is being served, and whether the page is waiting for it.

import { $, fill, html, say } from "../base/dom.js";
import { counted } from "../base/format.js";
import { watch } from "../base/state.js";

watch(["release", "graph"], ({ release, graph }) => {
  if (!release || !graph) return;
  const facts = [
    `release ${release.release}`,
    counted(graph.nodes, release.tables ? "row" : "node"),
    counted(graph.edges, release.tables ? "link" : "edge"),
    `graph version ${graph.graph_version}`,
    `${release.runtime} on ${release.device}`,
  ];
  fill($("facts"), facts.map((fact) => html("li", {}, fact)));
});

watch(["release", "away", "busy"], ({ release, away, busy }) => {
  say($("page-error"), away);
  $("busy").hidden = !busy && Boolean(release || away);
  document.querySelector("main").hidden = !release;
});
