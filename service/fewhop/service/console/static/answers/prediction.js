// What a reply predicts, as the page shows it. Only this module reads labels and scores.

import { colorOf, swatch } from "../base/colors.js";
import { html, name } from "../base/dom.js";
import { count, counted, labelText, percent } from "../base/format.js";
import { state } from "../base/state.js";
import * as rankings from "./ranking.js";
import * as values from "./value.js";

const MOST_SHOWN = 5;
/** By reply. Cards are built anew as each model answers, and their bars must not start over. */
const firstShown = new WeakMap();

const isValue = (reply) => "value" in reply.predictions[0];
const isRanking = (reply) => "items" in reply.predictions[0];
const labelsOf = (reply) => reply.predictions[0].labels ?? [reply.predictions[0].label];
const scoresOf = (reply) => new Map(Object.entries(reply?.predictions[0].scores ?? {}));

function differences(first, second) {
  const [ours, theirs] = [labelsOf(first), labelsOf(second)];
  return 2 * new Set([...ours, ...theirs]).size - ours.length - theirs.length;
}

/** How a student's reply differs from the teacher's, or null if it agrees. */
export function disagreement(student, teacher) {
  if (isRanking(student)) return rankings.disagreement(student, teacher);
  if (isValue(student)) return values.disagreement(student, teacher);
  const differing = differences(student, teacher);
  if (!differing) return null;
  return "labels" in student.predictions[0] ? `Differs on ${counted(differing, "label")}` : "Differs from teacher";
}

/** In one line. It gives the positive class's score whatever the answer, so that the figure rises with the risk. */
export function summary(model, reply) {
  const { task, ranking, classes, multilabel, positive_class: positive } = state.release;
  const note = (...text) => html("span", { class: "note" }, text);
  const lead = [note(`${model}: `), task && html("span", { class: "was" }, name(ranking?.column ?? task.label), " ")];
  if (isRanking(reply)) return [lead, rankings.summary(reply)];
  if (isValue(reply)) return [lead, values.summary(reply)];
  const [labels, scores] = [labelsOf(reply), scoresOf(reply)];
  const scored = (label) => [swatch(label), name(label), `${task ? " ·" : ""} ${percent(scores.get(label))} `];
  if (positive !== null) return [lead, scored(positive), note("answer: ", name(labelText(labels)), " ")];
  // Nothing says which of two classes is the one to look out for.
  if (classes.length === 2 && !multilabel) return [lead, classes.map(scored)];
  return [lead, labels.length === 1 ? scored(labels[0]) : name(labelText(labels))];
}

/** `before` is the reply without the what-if, if there is one. */
export function prediction(release, now, before) {
  if (isRanking(now)) return rankings.prediction(release, now, before);
  return isValue(now) ? values.prediction(release, now, before) : [verdict(release, now, before), scores(release, now, before)];
}

function verdict({ task, models }, now, before) {
  const { threshold } = models[now.model];
  const labels = labelsOf(now);
  const several = "labels" in now.predictions[0];
  const changed = before && differences(now, before) > 0;
  const shown = labels.slice(0, MOST_SHOWN);
  return html("div", { class: several ? "verdict several" : "verdict" },
    task && html("span", { class: "was" }, name(task.label)),
    shown.map((label) => html("strong", {}, swatch(label), name(label))),
    labels.length > shown.length && html("span", {}, `and ${count(labels.length - shown.length)} more`),
    !labels.length && html("strong", {}, "No label"),
    changed && html("span", { class: "was" }, "was ", name(labelText(labelsOf(before)))),
    threshold != null && html("span", { class: "note threshold" }, `threshold ${percent(threshold)}`),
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
