// The timeline as SVG: the default model's answer over time, and under it a lane for each relation,
// and for what the row's peers did. It is also the slider that moves the time.

import { colorOf, swatch } from "../base/colors.js";
import { $, fill, html, name, svg } from "../base/dom.js";
import { amount, count, labelText, percent, shortened, valueText } from "../base/format.js";
import { state, watch } from "../base/state.js";
import { moveTo } from "./actions.js";
import { roundNear, ticks } from "./axis.js";
import { eventsOf, laneName } from "./list.js";
import { tableOf, timeText } from "./tables.js";

const NARROW = 560;
const [TOP, PLOT, GAP, AXIS, EDGE] = [10, 104, 12, 20, 10];
/** In pixels: how near to a row a drag takes that row's own time. */
const SNAP = 6;

const canvas = $("chart");
/** Of the last drawing: `x(time)`, its inverse `time(x)`, and `place(time)`, which moves the cursor. */
let scale = null;
/** A drag keeps the drawing that it began on, or the axis would move under the pointer. */
let dragging = false;

new ResizeObserver(() => state.shown && draw()).observe($("timeline"));
watch(["shown"], () => dragging || draw());
// A drag may end while the service is still working on its last step.
watch(["busy"], ({ busy, shown }) => busy || dragging || (shown && draw()));

function draw() {
  const { release, shown: { question, around } } = state;
  $("timeline").hidden = !around.at;
  if (!around.at) return;
  const { moments, curves } = around;
  const { width } = canvas.getBoundingClientRect();
  const [left, pitch] = width < NARROW ? [EDGE, 30] : [190, 22];
  const plot = curves.length ? PLOT : 0;
  const [start, end] = [moments[0], Math.max(moments.at(-1), moments[0] + 1)];
  const x = (time) => left + ((width - EDGE - left) * (time - start)) / (end - start);
  const lanes = [...around.lanes, ...around.peer_lanes].filter(({ rows, changes }) => [...rows, ...changes].some(({ time }) => time));
  const isOfPeers = (lane) => around.peer_lanes.includes(lane);
  const laneY = (lane) => TOP + plot + GAP + pitch * (lanes.indexOf(lane) + 1) - 10;
  const bottom = TOP + plot + GAP + pitch * lanes.length;
  /** Beside a line, or on a phone above it. */
  const tag = (y, text) => svg("text", left > EDGE ? { class: "tag", x: left - 12, y: y + 4 } : { x: left, y: y - 8 }, text);
  const rule = (y, kind) => svg("line", { class: kind, x1: left, x2: width - EDGE, y1: y, y2: y });

  const numbers = release.kind === "regression";
  const spread = numbers ? curves.flatMap(({ points, intervals }) => [...points, ...intervals.flat()]).filter((value) => value !== null) : [0, release.ranking ? roundedPeak(curves) : 1];
  const [low, high] = [Math.min(...spread), Math.max(...spread)];
  const y = (value) => TOP + PLOT * (1 - (value - low) / (high - low || 1));
  const figure = numbers ? amount : percent;
  // A row that has been removed has no score from then on.
  const path = (values) => values.flatMap((value, place) => (value === null ? [] : `${x(moments[place])},${y(value)}`));
  const threshold = plot > 0 && release.positive_class !== null && release.models[release.default_model]?.threshold;

  const curve = ({ label, tried, points, intervals }) => {
    const [lows, highs] = intervals ? [0, 1].map((side) => intervals.map((pair) => pair && pair[side])) : [points.map((point) => point && 0), points];
    return svg("g", { class: tried ? "curve assumed" : "curve", vars: { color: colorOfCurve(label) } },
      svg("polygon", { points: [...path(highs), ...path(lows).reverse()].join(" ") }),
      svg("polyline", { points: path(points).join(" ") }));
  };

  const mark = (event) => (event.isChange ? changeMark(event, x(Date.parse(event.time)), laneY(event.lane)) : dot(event));

  const dot = ({ lane, time, values, tried }) => {
    const [cx, cy] = [x(Date.parse(time)), laneY(lane)];
    const isLabel = lane.table === release.task.name;
    const label = values[release.task.label];
    const ofPeer = isOfPeers(lane);
    const due = isLabel && Math.max(x(Date.parse(values[release.task.time])), left);
    const radius = isLabel || tried ? 4.5 : 3.5;
    const links = Object.keys(tableOf(release, lane.table).links).filter((column) => column !== lane.column && values[column] != null);
    const title = [
      ofPeer && values[lane.column],
      ...(isLabel ? [`${release.task.label} = ${labelText(label)}`] : links.map((column) => `${column} ${values[column]}`)),
      isLabel ? `known from ${timeText(time)}` : timeText(time),
    ];
    const kind = ["event", ofPeer && "peer", tried && "assumed"].filter(Boolean).join(" ");
    return svg("g", { class: kind, vars: { color: isLabel ? colorOf(label) : "var(--muted)" } },
      isLabel && !ofPeer && svg("line", { x1: due, x2: cx, y1: cy, y2: cy }),
      ofPeer ? diamond(cx, cy, radius + 1) : svg("circle", { cx, cy, r: radius }),
      svg("title", {}, title.filter(Boolean).join(", ")));
  };

  const laneTitle = (lane) => {
    if (!isOfPeers(lane)) return `${shortened(laneName(around.lanes, lane), 22)} · ${count(lane.known)}`;
    return question.table ? shortened(`${lane.table} of ${release.task.table}`, 28) : `peers’ ${shortened(laneName(around.peer_lanes, lane), 21)}`;
  };

  const veil = svg("rect", { class: "veil", y: 0, height: bottom });
  const cursor = svg("g", { class: "cursor" }, svg("line", { y1: 0, y2: bottom }), svg("rect", { x: -5, y: bottom - 6, width: 10, height: 12, rx: 3 }));
  const readings = svg("g", { class: "readings" });
  const place = (time) => {
    const at = x(time);
    const nearest = Math.max(moments.findLastIndex((moment) => Math.floor(moment) <= time), 0);
    const last = curves.filter(({ tried, points }) => tried === (question.rows.length > 0) && points[nearest] !== null);
    cursor.setAttribute("transform", `translate(${at})`);
    veil.setAttribute("x", at);
    veil.setAttribute("width", Math.max(width - at, 0));
    fill(readings, last.map(({ label, points }, rank) => svg("g", { vars: { color: colorOfCurve(label) } },
      svg("circle", { cx: at, cy: y(points[nearest]), r: 4.5 }),
      // Between its points a curve is only a sketch. The first items of a list lie too close to have a figure each.
      !dragging && !(release.ranking && rank > 0) && svg("text", { class: at > width - 70 ? "tag" : null, x: at + (at > width - 70 ? -9 : 9), y: Math.min(Math.max(y(points[nearest]) - 6, 12), TOP + PLOT - 6) }, figure(points[nearest])))));
  };

  // The axis leaves out a row that is dated ahead of the clock. The list below still has it.
  const marks = eventsOf(lanes, around.at).filter(({ time }) => time && Date.parse(time) <= end);
  const events = marks.filter(({ lane }) => !isOfPeers(lane));
  canvas.setAttribute("height", bottom + AXIS);
  fill(canvas,
    ticks(start, end, (width - left) / 95).map(({ time, text }) => [
      svg("line", { class: "grid", x1: x(time), x2: x(time), y1: TOP, y2: bottom }),
      svg("text", { class: "tick-text", x: Math.min(Math.max(x(time), 34), width - 34), y: bottom + AXIS - 2 }, text),
    ]),
    plot > 0 && [low, high].map((value) => rule(y(value), "grid")),
    threshold > 0 && rule(y(threshold), "threshold"),
    curves.map(curve),
    lanes.map((lane) => [
      rule(laneY(lane), "grid"),
      lane.spans.map(([from, to]) => svg("line", { class: "span", x1: x(from), x2: x(to), y1: laneY(lane), y2: laneY(lane) })),
    ]),
    marks.filter(({ later }) => later).toReversed().map(mark),
    veil,
    marks.filter(({ later }) => !later).toReversed().map(mark),
    plot > 0 && left > EDGE && [low, high].map((value) => tag(y(value), numbers ? amount(value) : `${Math.round(100 * value)}%`)),
    threshold > 0 && tag(y(threshold), `threshold ${percent(threshold)}`),
    lanes.map((lane) => tag(laneY(lane), laneTitle(lane))),
    cursor, readings);
  place(Date.parse(around.at));
  scale = { x, place, start, end, events, marks, time: (at) => start + ((end - start) * (at - left)) / (width - EDGE - left) };
  Object.assign(canvas, { ariaValueMin: start, ariaValueMax: end, ariaValueNow: Date.parse(around.at), ariaValueText: question.at });
  fill($("curves"), legend(release, curves));
  for (const [id, event] of [["earlier", earlier()], ["later", later()]]) $(id).ariaDisabled = !event;
}

/** Among many items even the first may have a small score, so the axis ends a little above the curves. */
const roundedPeak = (curves) => Math.ceil(20 * Math.max(...curves.flatMap(({ points }) => points), 0.01)) / 20;

const diamond = (x, y, radius) =>
  svg("polygon", { points: `${x - radius},${y} ${x},${y - radius} ${x + radius},${y} ${x},${y + radius}` });

/** A bar where a value changed, and a cross where a row was removed. */
function changeMark({ time, values, changed, tried }, x, y) {
  const cells = Object.entries(changed ?? {}).map(([column, value]) => `${column} ${valueText(values[column])} → ${valueText(value)}`);
  return svg("g", { class: ["change", !changed && "removal", tried && "assumed"].filter(Boolean).join(" ") },
    svg("path", { d: changed ? `M${x},${y - 6}v12` : `M${x - 4},${y - 4}l8,8m0,-8l-8,8` }),
    svg("title", {}, `${changed ? shortened(cells.join(", "), 200) : "removed"}, ${timeText(time)}`));
}

const colorOfCurve = (label) => (label === null ? "var(--accent)" : colorOf(label));

function legend({ task, ranking }, curves) {
  const labels = new Set(curves.map(({ label }) => label));
  return [
    [...labels].map((label) => html("li", {}, swatch(label ?? []), name(label === null ? `${task.label}, with its 90% interval` : `score of ${ranking?.column ?? task.label} = ${label}`))),
    curves.some(({ tried }) => tried) && html("li", { class: "assumed" }, "with the rows tried"),
  ];
}

const earlier = () => scale.events.find(({ time, later }) => !later && time !== state.shown.around.at);
const later = () => scale.events.findLast(({ later }) => later);
const jumpTo = (event) => event && moveTo(timeText(event.time));
$("earlier").onclick = () => jumpTo(earlier());
$("later").onclick = () => jumpTo(later());

const clamped = (time) => Math.min(Math.max(time, scale.start), scale.end);

function drag({ clientX }) {
  const at = clientX - canvas.getBoundingClientRect().left;
  const distance = ({ time }) => Math.abs(scale.x(Date.parse(time)) - at);
  const [row] = scale.marks.filter((event) => distance(event) <= SNAP).sort((a, b) => distance(a) - distance(b));
  const time = row ? Date.parse(row.time) : clamped(scale.time(at));
  scale.place(time);
  moveTo(row ? timeText(row.time) : roundNear(time, scale.time(1) - scale.time(0)));
}

// A finger may be about to scroll, so it moves the time only once it slides sideways or lifts.
canvas.onpointerdown = (event) => {
  if (event.button) return;
  canvas.setPointerCapture(event.pointerId);
  dragging = true;
  if (event.pointerType !== "touch") drag(event);
};
canvas.onpointermove = (event) => dragging && (event.pointerType !== "touch" || Math.abs(event.movementX) > Math.abs(event.movementY)) && drag(event);
canvas.onpointerup = (event) => dragging && event.pointerType === "touch" && drag(event);
canvas.onlostpointercapture = () => {
  dragging = false;
  if (!state.busy) draw();
};

canvas.onkeydown = (event) => {
  const [at, step] = [Date.parse(state.shown.around.at), (scale.end - scale.start) / 50];
  const by = (steps) => moveTo(roundNear(clamped(at + steps * step), step / 4));
  const action = {
    ArrowLeft: () => by(-1),
    ArrowRight: () => by(1),
    PageDown: () => jumpTo(earlier()),
    PageUp: () => jumpTo(later()),
    Home: () => jumpTo(scale.events.at(-1)),
    End: () => jumpTo(scale.events[0]),
  }[event.key];
  if (!action || event.altKey || event.metaKey) return;
  event.preventDefault();
  action();
};
