// The header's line on what is being served.

import { $, fill, html } from "./dom.js";
import { counted } from "./format.js";

export function showFacts(release, graph) {
  const facts = [
    `release ${release.release}`,
    counted(graph.nodes, "node"),
    counted(graph.edges, "edge"),
    `graph version ${graph.graph_version}`,
    `${release.runtime} on ${release.device}`,
  ];
  fill($("facts"), facts.map((fact) => html("li", {}, fact)));
}
