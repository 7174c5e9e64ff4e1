// The chart over time, of the whole or of a part.

import { $, changed, paper, setText } from "./dom.js";
import { amount, interval, percent, rate } from "./format.js";
import { marksOn } from "./marks.js";
import { colour, line, plot, SHARE } from "./plot.js";

function trendNote({ notes, points, name, axis }, live, draggable) {
  const any = (field) => points.some((point) => point[field]);
  return [
    axis === "events" &&
      !live &&
      "The log has no times: if it is sorted, it can show a fall that is not real.",
    ...notes,
    any("interval") && `The band is the 95% interval of ${name}.`,
    any("open") && "Shaded periods are open: their labels are still coming.",
    any("partial") && "A hollow point is a period that the range cuts short.",
    draggable && "Drag across the chart to pick a range.",
  ]
    .filter(Boolean)
    .join(" ");
}

// One closed outline for each run of points that have an interval, so that gaps stay empty.
function band(points) {
  const runs = [[]];
  for (const point of points) {
    if (point.interval) runs.at(-1).push(point);
    else runs.push([]);
  }
  const outline = runs
    .filter((run) => run.length > 1)
    .flatMap((run) => [
      ...run.map((point) => [point.x, point.interval[0]]),
      ...run.map((point) => [point.x, point.interval[1]]).reverse(),
      [null, null],
    ]);
  return {
    x: outline.map(([x]) => x),
    y: outline.map(([, y]) => y),
    mode: "none",
    fill: "toself",
    fillcolor: colour("band"),
    hoverinfo: "skip",
    showlegend: false,
  };
}

function pointDetails(point) {
  return [
    point.interval && `95%: ${interval(point.interval)}`,
    Number.isFinite(point.support) && `support ${amount(point.support)}`,
    Number.isFinite(point.coverage) && `coverage ${percent(point.coverage)}`,
    point.open && "incomplete",
  ]
    .filter(Boolean)
    .map((part) => `<br>${part}`)
    .join("");
}

// The axis fits the lines, but spans enough that noise does not look like a fall.
export function fitted(values) {
  const known = values.filter(Number.isFinite);
  if (!known.length) return SHARE;
  const middle = (Math.min(...known) + Math.max(...known)) / 2;
  const high = Math.min(1, Math.ceil(10 * Math.max(...known, middle + 0.1)) / 10);
  const low = Math.max(0, Math.floor(10 * Math.min(...known, middle - 0.1, high - 0.2)) / 10);
  const range = [low - 0.015, high + 0.015];
  return { range, dtick: high - low > 0.65 ? 0.2 : 0.1, tickformat: ".1f" };
}

function series(points, field, name, tint, style) {
  const y = points.map((point) => point[field] ?? null);
  // A point between two gaps has no line to show it.
  const alone = (at) => (y[at - 1] ?? y[at + 1] ?? null) === null;
  const marker = {
    size: points.map(({ partial }, at) => (partial ? 8 : alone(at) || y.length < 25 ? 5 : 0)),
    symbol: points.map(({ partial }) => (partial ? "circle-open" : "circle")),
    line: { width: points.map(({ partial }) => (partial ? 1.5 : 0)) },
    opacity: 1,
  };
  const x = points.map((point) => point.x);
  return { ...line(x, y, name, tint, style), mode: "lines+markers", marker };
}

function lines({ points, name }, baseline, ends) {
  const has = (field) => points.some((point) => Number.isFinite(point[field]));
  const main = series(points, "f", name, "f", { width: 2.5 });
  const traces = [
    ...["precision", "recall"].filter(has).map((n) => series(points, n, n, n, { width: 1.1 })),
    { ...main, text: points.map(pointDetails), hovertemplate: "%{y:.4f}%{text}", legendrank: 1 },
  ];
  const quiet = (trace) => traces.push({ ...trace, mode: "lines" });
  const dashed = { dash: "dash", width: 1.25 };
  if (baseline?.points) {
    const moved = baseline.points.map((point) => ({ x: point.x + baseline.shift, f: point.f }));
    quiet(series(moved, "f", `baseline ${name}`, "muted", dashed));
  } else if (Number.isFinite(baseline?.value)) {
    const title = `baseline ${baseline.name} ${rate(baseline.value)}`;
    quiet({
      ...line(ends, [baseline.value, baseline.value], title, "muted", dashed),
      hoverinfo: "skip",
    });
  } else if (has("so_far")) {
    const known = points.filter((point) => "so_far" in point);
    quiet(series(known, "so_far", `${name} so far`, "muted", dashed));
  }
  return traces;
}

// Plotly gives the ends of a drag as times on the axis, without a zone.
function draggedRange(points, event) {
  const ends = [0, 1].map((end) => event[`xaxis.range[${end}]`]);
  if (!ends[0]) return null;
  const [from, to] = ends.map((text) =>
    Date.parse(`${text.replace(" ", "T")}Z`.replace(/^(.{10})Z/, "$1")),
  );
  const timed = points.filter((point) => point.from);
  const first = timed.findLast((point) => point.x <= from) ?? timed[0];
  const last = timed.findLast((point) => point.x <= to) ?? timed[0];
  return { since: first.from, until: last.to };
}

// `id` names the chart, and with a suffix its title and its note. `onRange` takes a dragged range.
export function drawTrend(id, chart, { alerts, baseline, zone, live, onRange, folded }) {
  const timed = chart.axis === "time";
  // Under a finger, a drag must scroll the page.
  const canDrag = onRange && !paper.printing && !matchMedia("(pointer: coarse)").matches;
  const draggable = Boolean(timed && canDrag && chart.points[0].from);
  setText(`${id}-title`, timed ? "Over time" : `In order of ${live ? "arrival" : "rows"}`);
  setText(
    `${id}-note`,
    trendNote(folded ? { ...chart, notes: [], points: [] } : chart, live, draggable),
  );
  $(id).hidden = Boolean(folded);
  if (folded || !changed(id, chart, alerts, baseline, draggable)) return;
  const { points } = chart;
  const [first, last] = [points[0], points.at(-1)];
  const length = last.to ? Date.parse(last.to) - Date.parse(last.from) : 0;
  const ends = [
    timed ? first.x : Math.max(0, 2 * first.x - (points[1]?.x ?? 2 * first.x)),
    last.x + length,
  ];
  const traces = lines(chart, baseline, ends);
  const marks = marksOn(chart, alerts, ends);
  const margin = (ends[1] - ends[0]) / 100;
  const across = {
    ...(timed ? { title: zone, type: "date" } : { title: "events", hoverformat: ",d" }),
    range: [ends[0] - margin, ends[1] + margin],
    fixedrange: !draggable,
    showgrid: false,
  };
  const all = [band(points), ...traces, ...marks.traces];
  if (timed) asDates(across, all, marks.shapes);
  plot(id, all, across, fitted(traces.flatMap((trace) => trace.y)), {
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", uirevision: true },
    hovermode: "x unified",
    dragmode: draggable && "zoom",
    shapes: marks.shapes,
  });
  const latest = points.findLast((point) => Number.isFinite(point.f));
  $(id).ariaLabel = `A chart of ${chart.name}. Its latest point is ${rate(latest?.f)}.`;
  $(id).removeAllListeners("plotly_relayout");
  $(id).on("plotly_relayout", (event) => {
    const range = draggable && draggedRange(points, event);
    if (range) onRange(range);
  });
}

// Plotly would read a number on a date axis in the browser's zone, but takes text as it stands.
function asDates(axis, traces, shapes) {
  const date = (x) => (x === null ? null : new Date(x).toISOString().slice(0, -1));
  axis.range = axis.range.map(date);
  for (const trace of traces) trace.x = trace.x.map(date);
  for (const shape of shapes) Object.assign(shape, { x0: date(shape.x0), x1: date(shape.x1) });
}
