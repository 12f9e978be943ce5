// Holds the question that the page shows, and joins the controls to the service and the views.

import { showAnswers } from "./answers.js";
import * as api from "./api.js";
import { assignColors } from "./colors.js";
import { Description } from "./describe.js";
import { $, fill, onSubmit } from "./dom.js";
import { showNeighborhood } from "./drawing.js";
import { showFacts } from "./facts.js";
import { asChange, isDescribed } from "./question.js";
import { showReport } from "./report.js";
import { Scoring } from "./scoring.js";
import { showStored } from "./stored.js";
import { showWhatIf } from "./whatif.js";

let release, scoring, description;
/** The question on the page, and the latest one asked for, which the service may yet refuse. */
let shown, wanted;
/** Rises with each action. A reply to an earlier one is dropped. */
let turn = 0;
let storing = false;

/** Show a question, and say whether it was. If it is refused, the element `errors` says why. */
async function ask(question, errors) {
  const mine = ++turn;
  const { subject } = (wanted = question);
  const around = await api.neighborhood(subject.id, asChange(question)).catch((error) => {
    if (mine === turn) fail(error, errors);
  });
  if (mine !== turn || !around) return false;
  for (const id of ["pick-error", "describe-error", "link-error", "page-error"]) fill($(id));
  if (subject !== shown?.subject) showSubject(subject, around);
  shown = question;
  showWhatIf(question, around, { link, unlink });
  showNeighborhood(around, open);
  scoring.ask(question).then(() => mine === turn && refreshFacts());
  return true;
}

function fail(error, errors) {
  wanted = shown;
  fill($(errors), error.message);
}

function showSubject(subject, around) {
  showKind(isDescribed(subject));
  if (isDescribed(subject)) return;
  $("node-id").value = subject.id;
  showStored(around);
  description.offer(subject.id, around.features);
  if (subject.id === linkedId()) return;
  history[shown ? "pushState" : "replaceState"](null, "", `#${new URLSearchParams({ node: subject.id })}`);
}

function showKind(described) {
  $(described ? "kind-new" : "kind-stored").checked = true;
  $("stored").hidden = described;
  $("describe").hidden = !described;
}

const refreshFacts = () => api.graph().then((graph) => showFacts(release, graph), () => {});

const linkedId = () => new URLSearchParams(location.hash.slice(1)).get("node");

const open = (id) => ask({ subject: { id }, tried: [] }, $("stored").hidden ? "page-error" : "pick-error");

async function openRandom() {
  const mine = ++turn;
  try {
    const id = await api.randomId();
    if (id === undefined) throw new Error("No stored node was found. Describe a new one.");
    if (mine === turn) await open(id);
  } catch (error) {
    if (mine === turn) fail(error, "pick-error");
  }
}

function link(id) {
  const { subject, tried } = wanted;
  if (id === subject.id) return fill($("link-error"), "An edge from a node to itself does nothing.");
  return ask({ subject, tried: [...new Set([...tried, id])] }, "link-error");
}

const unlink = (id) => ask({ ...wanted, tried: wanted.tried.filter((other) => other !== id) }, "link-error");

async function store() {
  if (storing) return;
  storing = true;
  const [question, mine] = [shown, turn];
  try {
    const version = await api.store(asChange(question));
    if (mine === turn) await open(question.subject.id);
    fill($("store-note"), `Stored as graph version ${version}.`);
    refreshFacts();
  } catch (error) {
    fill($("link-error"), error.message);
  } finally {
    storing = false;
  }
}

function listen() {
  $("kind-stored").onchange = $("kind-new").onchange = () => showKind($("kind-new").checked);
  $("random").onclick = openRandom;
  $("store").onclick = store;
  onSubmit($("pick"), () => open($("node-id").value));
  onSubmit($("link"), async () => {
    const id = $("edge-id").value;
    if ((await link(id)) && $("edge-id").value === id) $("edge-id").value = "";
  });
  addEventListener("hashchange", () => linkedId() && open(linkedId()));
}

async function start() {
  let graph;
  [release, graph] = await Promise.all([api.models(), api.graph()]);
  showFacts(release, graph);
  assignColors(release.classes);
  scoring = new Scoring(release, (answers, question) => showAnswers(release, answers, question));
  description = new Description(release.schema, (subject) => ask({ subject, tried: [] }, "describe-error"));
  listen();
  document.querySelector("main").hidden = false;
  api.report().then(
    (report) => showReport(report, release.models),
    (error) => fill($("report-body"), error.message),
  );
  await (linkedId() ? open(linkedId()) : openRandom());
}

start().catch((error) => fill($("page-error"), error.message));
