// A card for each model: its label, its scores, and where its time went.

import { colorOf, swatch } from "./colors.js";
import { $, fill, html, name } from "./dom.js";
import { evidence } from "./evidence.js";
import { count, counted, duration, labelText, percent, rounded } from "./format.js";
import { TEACHER } from "./scoring.js";

const MOST_SHOWN = 5;
/** By reply. Cards are built anew as each model answers, and their bars must not start over. */
const firstShown = new WeakMap();

const labelsOf = (reply) => reply.predictions[0].labels ?? [reply.predictions[0].label];
const scoresOf = (reply) => new Map(Object.entries(reply?.predictions[0].scores ?? {}));

function differences(first, second) {
  const [ours, theirs] = [labelsOf(first), labelsOf(second)];
  return 2 * new Set([...ours, ...theirs]).size - ours.length - theirs.length;
}

export function showAnswers(release, answers, question) {
  const slowest = Math.max(...[...answers.values()].map(({ timing }) => timing?.total ?? 0));
  const cards = [...answers].map(([model, answer]) => {
    const { now, before, error } = answer;
    const earlier = question.tried.length ? before : undefined;
    return html("article", { class: "panel model", "aria-label": model, "aria-busy": !now && !error },
      html("div", { class: "heading" }, html("h2", {}, name(model)), role(release, model)),
      now && [
        verdict(now, earlier),
        scores(release, now, earlier),
        html("div", { class: "badges" }, badges(answer, answers.get(TEACHER))),
        time(answer, slowest),
        now.predictions[0].explanation && evidence(now.predictions[0].explanation),
        now.warnings.map((warning) => html("p", { class: "warning" }, warning)),
      ],
      error && html("p", { class: "error", role: "alert" }, error),
      !now && !error && html("p", { class: "waiting" }, "Working…"),
    );
  });
  fill($("answers"), cards);
  const said = [...answers].filter(([, { now }]) => now);
  fill($("spoken"), said.map(([model, { now }]) => `${model}: ${labelText(labelsOf(now))}. `));
}

function role(release, model) {
  const { layers } = release.models[model];
  const kind = model === release.default_model ? "default student" : "student";
  const parts = [model !== TEACHER && kind, layers && counted(layers, "layer")];
  return html("span", { class: "note" }, parts.filter(Boolean).join(" · "));
}

function verdict(now, before) {
  const labels = labelsOf(now);
  const several = "labels" in now.predictions[0];
  const changed = before && differences(now, before) > 0;
  const shown = labels.slice(0, MOST_SHOWN);
  return html("div", { class: several ? "verdict several" : "verdict" },
    shown.map((label) => html("strong", {}, swatch(label), name(label))),
    labels.length > shown.length && html("span", {}, `and ${count(labels.length - shown.length)} more`),
    !labels.length && html("strong", {}, "No label"),
    changed && html("span", { class: "was" }, "was ", name(labelText(labelsOf(before)))),
  );
}

/** A few classes keep their order, so that rows line up across the cards. */
function shownClasses(release, now, before) {
  if (release.classes.length <= MOST_SHOWN) return release.classes;
  const ranked = [...scoresOf(now)].sort((a, b) => b[1] - a[1]).map(([label]) => label);
  const chosen = release.multilabel ? [] : [now, before ?? now].flatMap(labelsOf);
  const shown = new Set([...new Set([...chosen, ...ranked])].slice(0, MOST_SHOWN));
  return ranked.filter((label) => shown.has(label));
}

function scores(release, now, before) {
  const [current, earlier] = [scoresOf(now), scoresOf(before)];
  const rows = shownClasses(release, now, before).map((label) => {
    const [score, was] = [current.get(label), earlier.get(label)];
    const moved = was !== undefined;
    return html("li", { vars: { color: colorOf(label), score, was: was ?? score } },
      name(label),
      html("span", { class: "figure" },
        moved && html("span", { class: "before" }, `${percent(was)} → `),
        html("span", { class: "now" }, percent(score)),
      ),
      html("span", { class: "bar" }, html("span", { class: "level" }), moved && html("span", { class: "tick" })),
    );
  });
  if (!firstShown.has(now)) firstShown.set(now, performance.now());
  return html("ul", { class: "scores", vars: { delay: `${firstShown.get(now) - performance.now()}ms` } }, rows);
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
  const differing = differences(now, teacher.now);
  const differs = "labels" in now.predictions[0] ? `Differs on ${counted(differing, "label")}` : "Differs from teacher";
  return [
    differing ? badge("bad", `≠ ${differs}`) : badge("good", "✓ Agrees with teacher"),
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
