// A card for each model: its prediction, its agreement with the teacher, and where its time went.

import { $, fill, html, name, say } from "../base/dom.js";
import { counted, duration, rounded } from "../base/format.js";
import { watch } from "../base/state.js";
import { evidence } from "./evidence.js";
import { pastRows } from "./past.js";
import { disagreement, prediction, summary } from "./prediction.js";
import { reasons } from "./reasons.js";
import { TEACHER } from "./scoring.js";

watch(["answers"], ({ release, answers }) => {
  const drawn = new Map([...$("answers").children].map((card) => [card.ariaLabel, card]));
  const slowest = Math.max(...[...answers.values()].map(({ timing }) => timing?.total ?? 0));
  const cards = [...answers].map(([model, answer]) => {
    const { now, before, error, lingers } = answer;
    if (lingers && !now && !error && drawn.has(model)) return Object.assign(drawn.get(model), { ariaBusy: true });
    return html("article", { class: "panel model", "aria-label": model, "aria-busy": !now && !error },
      html("div", { class: "heading" }, html("h3", {}, name(model)), role(release, model)),
      now && [
        prediction(release, now, before),
        html("div", { class: "badges" }, badges(answer, answers.get(TEACHER))),
        release.tables && !release.ranking && [reasons(release, now.predictions[0]), pastRows(release, now)],
        time(answer, slowest),
        !release.tables && now.predictions[0].explanation && evidence(now.predictions[0].explanation),
        now.warnings.map((warning) => html("p", { class: "warning" }, warning)),
      ],
      error && html("p", { class: "error", role: "alert" }, error),
      !now && !error && html("p", { class: "waiting" }, "Working…"),
    );
  });
  fill($("answers"), cards);
  say($("spoken"), [...answers].map(([model, { now }]) => now && summary(model, now)));
});

function role(release, model) {
  const { layers } = release.models[model];
  const kind = model === release.default_model ? "default student" : "student";
  const parts = [model !== TEACHER && kind, layers && counted(layers, "layer")];
  return html("span", { class: "note" }, parts.filter(Boolean).join(" · "));
}

const badge = (kind, text) => html("span", { class: `badge ${kind}` }, text);

function speed(ratio) {
  const times = rounded(Math.max(ratio, 1 / ratio), 2);
  if (times === "1") return badge("", "Same speed");
  return ratio > 1 ? badge("fast", `${times}× faster`) : badge("", `${times}× slower`);
}

function badges({ now, timing }, teacher) {
  if (!teacher) return badge("", "No teacher is loaded");
  if (now === teacher.now) return badge("", "The reference");
  if (!teacher.now) return badge("", teacher.error ? "The teacher failed" : "Waiting for the teacher");
  const differs = disagreement(now, teacher.now);
  return [
    differs ? badge("bad", `≠ ${differs}`) : badge("good", "✓ Agrees with teacher"),
    speed(teacher.timing.total / timing.total),
    now.graph_version !== teacher.now.graph_version && badge("", "The graph changed between them"),
  ];
}

/** Every card's bar has the scale of the slowest model. */
function time({ timing: { encode, network, total }, runs }, slowest) {
  const stages = Object.entries({ encode, network, other: Math.max(total - encode - network, 0) });
  const part = ([stage, ms]) => html("span", { class: stage, vars: { share: ms / slowest } });
  const term = ([stage, ms]) =>
    html("div", {}, html("dt", {}, html("span", { class: `swatch ${stage}` }), stage), html("dd", {}, duration(ms)));
  return html("div", { class: "timing" },
    html("p", { class: "heading" },
      html("strong", {}, duration(total)),
      html("span", { class: "note" }, runs > 1 ? `median of ${runs}` : "one request")),
    html("div", { class: "stages" }, stages.map(part)),
    html("dl", {}, stages.map(term)),
  );
}
