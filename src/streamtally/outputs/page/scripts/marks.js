// What is marked on the chart over time: alerts, new models, changed settings and open periods.

import { colour, inert, upright } from "./plot.js";

const MOST_MARKS = 30; // of one colour

const shade = (x0, x1, tint, more) => ({
  ...upright(x0, tint),
  type: "rect",
  x1,
  fillcolor: colour(tint),
  line: { width: 0 },
  layer: "below",
  ...more,
});

// `ends` is the axis's range. Each mark is a labelled flag, with a line unless it is a group's.
export function marksOn(chart, alerts, ends) {
  const [shapes, flags] = [[], []];
  const within = (x) => Number.isFinite(x) && x >= ends[0] && x <= ends[1];
  const mark = (x, text, kind, tint) => {
    if (!within(x) || flags.filter((flag) => flag.tint === tint).length >= MOST_MARKS) return;
    if (!kind.startsWith("group")) shapes.push(upright(x, tint));
    flags.push({ x, text, kind, tint });
  };
  for (const { text, key, open, times, events } of alerts) {
    const [start, end] = chart.axis === "time" ? times : events;
    const until = end ?? (open ? ends[1] : start);
    if (start === null || until < ends[0] || start > ends[1]) continue;
    const ofGroup = Object.keys(key).length > 0;
    mark(start, `${text} fired`, ofGroup ? "group alert" : "alert", "bad");
    mark(end, `${text} resolved`, ofGroup ? "group resolved" : "resolved", "good");
    if (!ofGroup) shapes.push(shade(Math.max(start, ends[0]), Math.min(until, ends[1]), "shade"));
  }
  for (const { x, text } of chart.models) mark(x, text, text, "text");
  if (chart.axis === "time") for (const { x, text } of chart.changes) mark(x, text, text, "muted");
  const open = chart.points.findIndex((point) => point.open);
  if (open >= 0) {
    // From halfway to the point before, so that a single open period has a width.
    const from = (chart.points[Math.max(open - 1, 0)].x + chart.points[open].x) / 2;
    shapes.push(shade(from, ends[1], "line", { opacity: 0.55 }));
  }
  return { shapes, traces: flagTraces(flags) };
}

const SYMBOLS = {
  "group alert": "triangle-down-open",
  alert: "triangle-down",
  resolved: "circle",
  "group resolved": "circle-open",
};

// One trace for each kind, so that the legend names it. They lie on an axis of their own.
function flagTraces(flags) {
  return [...new Set(flags.map(({ kind }) => kind))].map((kind) => {
    const own = flags.filter((flag) => flag.kind === kind);
    return {
      x: own.map(({ x }) => x),
      y: own.map(() => 0.97),
      yaxis: "y2",
      name: inert(kind),
      mode: "markers",
      cliponaxis: false,
      marker: { color: colour(own[0].tint), size: 9, symbol: SYMBOLS[kind] ?? "diamond" },
      text: own.map(({ text }) => inert(text)),
      hovertemplate: "%{text}<extra></extra>",
    };
  });
}
