// What training measured.

import { inOrder, TEACHER } from "../answers/scoring.js";
import { $, fill, html, name } from "../base/dom.js";
import { amount, count, duration, percent, rounded } from "../base/format.js";
import { watch } from "../base/state.js";

watch(["report"], ({ report, release: { models: loaded, tables } }) => {
  const models = inOrder(report).map((model) => [model, report.models[model]]);
  const reference = report.models[TEACHER]?.latency_ms;
  const speedup = ({ latency_ms: ms }) => (reference && ms ? `${rounded(reference / ms, 2)}×` : "–");
  const sizes = Object.entries(report.nodes).map(([part, nodes]) => `${count(nodes)} ${part}`);
  const numbers = "metrics" in report.models[report.default_model];
  const fit = report.ranking ? {} : numbers ? { coverage: "Intervals cover" } : { calibration_error: "Calibration error" };
  const rows = models.map(([model, scores]) => [
    [name(model), !(model in loaded) && html("span", { class: "note" }, " not loaded")],
    ...[scores.valid, scores.test, scores.unseen].map(numbers ? amount : percent),
    ...["agreement", ...Object.keys(fit)].map((figure) => percent(scores[figure])),
    duration(scores.latency_ms),
    speedup(scores),
  ]);
  fill($("report-body"),
    html("p", { class: "note" },
      `Scores are ${report.metric} on `, name(report.dataset), ` (${report.protocol}, seed ${report.seed})`,
      report.positive_class !== undefined && [", for the class ", name(report.positive_class)],
      `. ${tables ? "Examples" : "Nodes"}: ${sizes.join(", ")}. Times are medians, measured where it was trained.`),
    table("Scores", ["Model", "Valid", "Test", "Unseen", "Agreement", ...Object.values(fit), "One node", "Speed-up"], rows),
    report.ranking && besideBaselines(report),
    report.default_reason && html("p", { id: "default-reason", class: "note" }, report.default_reason),
    report.warnings.map((warning) => html("p", { class: "warning" }, warning)),
    report.features && byFeature(report),
    models.map(([model, { classes }]) => classes && byClass(model, classes)),
  );
});

function besideBaselines(report) {
  const { models, baselines, candidates, reached } = report.ranking;
  const row = (title, { all, repeats, new: unmet }) => [title, ...[all.map, all.recall, all.ndcg, repeats.map, unmet.map].map(percent)];
  const rows = [
    ...inOrder(report).filter((model) => model in models).map((model) => row(name(model), models[model])),
    ...Object.entries(baselines).map(([baseline, scores]) => row([name(baseline), html("span", { class: "note" }, " baseline")], scores)),
  ];
  return [
    table("Lists of ten", ["Lists of ten", "MAP", "Recall", "NDCG", "MAP on repeats", "MAP on new items"], rows),
    html("p", { class: "note" },
      `A row’s ${count(candidates)} candidates hold ${percent(reached.all)} of the items that it wanted`,
      reached.repeats === null ? "." : `: ${percent(reached.repeats)} of the repeats, and ${percent(reached.new)} of the new ones.`),
  ];
}

function byFeature({ features }) {
  const shares = Object.entries(features).sort(([, one], [, other]) => other - one);
  const rows = shares.map(([feature, share]) => [html("bdi", {}, feature), percent(share)]);
  const title = "The features that the default student leans on";
  return html("details", {}, html("summary", {}, title), table(title, ["Feature", "Share of all effects"], rows));
}

function byClass(model, classes) {
  const headings = ["Class", "Nodes", "Precision", "Recall", "F1", "ROC AUC", "Average precision"];
  const rows = Object.entries(classes).map(([label, scores]) => [
    name(label),
    count(scores.nodes),
    ...[scores.precision, scores.recall, scores.f1, scores.roc_auc, scores.average_precision].map(percent),
  ]);
  const title = `${model}, by class`;
  return html("details", {}, html("summary", {}, title), table(title, headings, rows));
}

/** It scrolls sideways on a narrow screen, so the keyboard must be able to reach it. */
function table(title, headings, rows) {
  const row = ([first, ...cells]) =>
    html("tr", {}, html("th", { scope: "row" }, first), cells.map((cell) => html("td", {}, cell)));
  return html("div", { class: "scrolls", role: "region", tabindex: 0, "aria-label": title },
    html("table", {},
      html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)))),
      html("tbody", {}, rows.map(row))));
}
