// The chart over time.

function trendNote({ kind, size, left_out: leftOut, thin, points }) {
  const notes = [];
  if (kind === "stretches") notes.push(`Each point is a stretch of ${amount(size)} events.`);
  if (kind === "periods") notes.push("Each point is one period, by its start.");
  if (kind === "readings") notes.push("The headline figures, as they read at each moment.");
  if (leftOut) notes.push(`Not shown: ${counted(leftOut, "earlier period")}.`);
  if (points.some((point) => point.interval)) notes.push("The band is the 95% interval of F1.");
  if (points.some((point) => point.open)) notes.push("Shaded periods are open: their labels are still coming.");
  if (points.some((point) => point.partial)) notes.push("A hollow point is a period that the range cuts short.");
  if (thin) notes.push("With so few events to a class, a macro average tends to read low.");
  return notes.join(" ");
}

// One closed outline for each run of points that have an interval, so that gaps stay empty.
function band(points) {
  const runs = [[]];
  for (const point of points) point.interval ? runs.at(-1).push(point) : runs.push([]);
  const outline = runs.filter((run) => run.length > 1).flatMap((run) => [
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

function details({ interval, support, time, coverage, open }) {
  const parts = [];
  if (interval) parts.push(`95%: ${range(interval)}`);
  if (support !== undefined) parts.push(`support ${amount(support)}`);
  if (coverage !== undefined) parts.push(`coverage ${covered(coverage)}${open ? ", open" : ""}`);
  if (time) parts.push(`until ${moment(time)}`);
  return parts.map((part) => `<br>${part}`).join("");
}

// The axis fits the lines, but spans enough that noise does not look like a fall.
function fitted(traces) {
  const values = traces.flatMap((trace) => trace.y).filter(Number.isFinite);
  if (!values.length) return SHARE;
  const middle = (Math.min(...values) + Math.max(...values)) / 2;
  const high = Math.min(1, Math.ceil(10 * Math.max(...values, middle + 0.1)) / 10);
  const low = Math.max(0, Math.floor(10 * Math.min(...values, middle - 0.1, high - 0.2)) / 10);
  return { range: [low - 0.015, high + 0.015], dtick: high - low > 0.65 ? 0.2 : 0.1, tickformat: ".1f" };
}

function drawTrend({ charts: { trend }, alerts, task }) {
  const { points, first_event: first } = trend;
  $("over-time").hidden = points.length < 2;
  if (points.length < 2 || !changed("trend", trend, alerts)) return;
  setText("trend-note", trendNote(trend));
  const byEvent = trend.kind === "stretches";
  const column = (key) => points.map((point) => point[key] ?? null);
  const x = column("x");
  const series = (key, name, tint, style) => {
    const y = column(key);
    // A point between two gaps has no line to show it.
    const alone = y.map((_, at) => (y[at - 1] ?? y[at + 1] ?? null) === null);
    const size = points.map(({ partial }, at) => (partial ? 9 : alone[at] || x.length < 25 ? 6 : 0));
    const symbol = points.map(({ partial }) => (partial ? "circle-open" : "circle"));
    const marker = { size, symbol, opacity: 1, line: { width: points.map(({ partial }) => (partial ? 1.5 : 0)) } };
    return { ...line(x, y, name, tint, style), mode: "lines+markers", marker };
  };
  const headline = (key, name) => ({ ...series(key, name, "f1", { width: 2.5 }), text: points.map(details), hovertemplate: "%{y:.4f}%{text}" });
  const traces = task === "class_scores" ? [headline("roc_auc", "ROC AUC")] : [
    series("precision", "precision", "precision", { width: 1.25 }),
    series("recall", "recall", "recall", { width: 1.25 }),
    headline("f1", "F1"),
  ];
  const soFar = first ? `F1 since event ${amount(first)}` : "all-time F1";
  if (byEvent) traces.push({ ...series("so_far", soFar, "text", { dash: "dash" }), mode: "lines" });

  const shapes = [];
  const whole = alerts.filter((alert) => alert.key === null && (byEvent ? alert.event > first : alert.x >= x[0]));
  for (const { event, x: time, resolved_event: resolved } of whole) {
    const mark = upright(byEvent ? event : time, "bad");
    shapes.push({ ...mark, name: "alert", showlegend: !shapes.length, legendgroup: "alert" });
    if (!byEvent) continue;
    const shade = { type: "rect", x1: resolved ?? x.at(-1), fillcolor: colour("shade"), line: { width: 0 }, layer: "below" };
    shapes.push({ ...mark, ...shade, legendgroup: "alert" });
  }
  for (const { x: time, name } of trend.changes ?? []) {
    shapes.push({ ...upright(time, "muted"), name: `${name} changed`, showlegend: true });
  }
  const open = points.findIndex((point) => point.open);
  if (open >= 0) {
    // From halfway to the point before, so that a single open period has a width.
    const from = new Date((Date.parse(x[Math.max(open - 1, 0)]) + Date.parse(x[open])) / 2).toISOString();
    const grey = { type: "rect", x1: x.at(-1), fillcolor: colour("line"), opacity: 0.5, line: { width: 0 }, layer: "below" };
    shapes.push({ ...upright(from, "line"), ...grey, name: "open", showlegend: true });
  }
  const across = byEvent ? { title: "events", range: [first, x.at(-1) + (x.at(-1) - first) / 200], hoverformat: ",d" } : { title: trend.zone ?? "UTC", type: "date" };
  plot("trend", [band(points), ...traces], { ...across, showgrid: false }, fitted(traces), {
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.02, yanchor: "bottom" },
    hovermode: "x unified",
    shapes,
  });
}
